# Trains on every GPU, exports, then serves on http://localhost:8000, with TensorBoard on
# http://localhost:6006. CORPUS is the folder that holds train.csv, dev.csv and their audio:
#
#   CORPUS=/path/to/corpus docker compose -f docker/compose.yaml up
name: deepspeech-tf

x-container: &container
  image: deepspeech-tf
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  train:
    <<: *container
    build: {context: .., dockerfile: docker/Dockerfile}
    command:
      - train
      - --flagfile=ds2_small
      - --train_files=/data/train.csv
      - --dev_files=/data/dev.csv
      - --checkpoint_dir=/runs/checkpoints
    volumes:
      - type: bind
        source: ${CORPUS:-../corpus}
        target: /data
        read_only: true
        bind: {create_host_path: false}
      - runs:/runs
    # NCCL passes gradients between GPUs through shared memory, of which Docker gives 64 MB.
    shm_size: 1gb
    # Time to finish the step and save.
    stop_grace_period: 2m
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  tensorboard:
    <<: *container
    entrypoint: [tensorboard]
    init: true
    command: [--logdir=/runs/checkpoints/tensorboard, --host=0.0.0.0, --port=6006]
    volumes: ["runs:/runs:ro"]
    ports: ["127.0.0.1:6006:6006"]

  export:
    <<: *container
    command: [export, --checkpoint_dir=/runs/checkpoints, --export_dir=/runs/export]
    volumes: ["runs:/runs"]
    depends_on:
      train: {condition: service_completed_successfully}

  serve:
    <<: *container
    command: [serve, --export_dir=/runs/export, --host=0.0.0.0, --port=8000]
    volumes: ["runs:/runs:ro"]
    ports: ["127.0.0.1:8000:8000"]
    # When this is set, requests must bear it.
    environment: [DEEPSPEECH_TF_API_TOKEN]
    depends_on:
      export: {condition: service_completed_successfully}
    stop_grace_period: 1m
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/healthz")
      start_period: 2m

volumes:
  runs:
