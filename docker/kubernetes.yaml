# Two workers with four GPUs each, which resume after a preemption. Set the image, and provide two
# claims: `corpus`, and `runs`, which every worker writes to (ReadWriteMany). For another number of
# workers, change completions, parallelism and the list in TF_CONFIG together.
apiVersion: batch/v1
kind: Job
metadata:
  name: deepspeech
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # A worker that vanishes makes each of the others exit 1, and those exits count.
  backoffLimit: 12
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # One worker's SIGTERM makes all of them save and exit 143.
      - action: Ignore
        onExitCodes: {containerName: train, operator: In, values: [143]}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deepspeech
    spec:
      subdomain: deepspeech
      restartPolicy: Never
      # Time to finish the step and save.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: registry.example.com/deepspeech-tf:0.2.0
          args:
            - train
            - --flagfile=ds2_small
            - --train_files=/data/train.csv
            - --dev_files=/data/dev.csv
            - --checkpoint_dir=/runs/checkpoints
            - --batch_size=256
          env:
            # $(NAME) expands only variables that are listed before it.
            - name: WORKER_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["deepspeech-0.deepspeech:2222", "deepspeech-1.deepspeech:2222"]},
                "task": {"type": "worker", "index": $(WORKER_INDEX)}}
          ports:
            - {name: workers, containerPort: 2222}
          resources:
            requests: {cpu: "16", memory: 32Gi}
            limits: {nvidia.com/gpu: "4"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: corpus, mountPath: /data, readOnly: true}
            - {name: runs, mountPath: /runs}
            - {name: scratch, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: corpus
          persistentVolumeClaim: {claimName: corpus, readOnly: true}
        - name: runs
          persistentVolumeClaim: {claimName: runs}
        - name: scratch
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
---
# Gives each pod the name that TF_CONFIG knows it by.
apiVersion: v1
kind: Service
metadata:
  name: deepspeech
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: deepspeech
  ports:
    - {name: workers, port: 2222}
---
# The trainer guards its own port, but not NCCL's. Only the workers may connect, on any port, since
# NCCL picks its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deepspeech
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: deepspeech
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: deepspeech
