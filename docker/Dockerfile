# From the repository's root:
#   docker build -f docker/Dockerfile -t deepspeech-tf .
#   docker build -f docker/Dockerfile -t deepspeech-tf:cpu --build-arg DEVICE=cpu .
#   docker build -f docker/Dockerfile -t deepspeech-tf:onnx --build-arg DEVICE=onnx .

# Any glibc image with Python 3.11 to 3.14 and its venv module.
ARG BASE_IMAGE=python:3.11-slim-bookworm
# gpu, cpu, or onnx, which runs ONNX exports and has no TensorFlow.
ARG DEVICE=gpu


FROM ${BASE_IMAGE} AS base
# GKE mounts the driver under /usr/local/nvidia. HOME is /tmp, which any --user can write to.
ENV PATH=/opt/venv/bin:/usr/local/cuda/bin:/usr/local/nvidia/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    HOME=/tmp \
    LANG=C.UTF-8 \
    PYTHONUNBUFFERED=1
RUN python3 -m venv /opt/venv \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp deepspeech \
    && install -d -m 1777 /runs \
    && install -d /data
WORKDIR /runs
ENTRYPOINT ["deepspeech-tf"]
CMD ["--help"]


# Flat lists of locked versions. The large layers depend on these alone, so they outlive any
# change to the code, the tools' settings or the development packages.
FROM base AS requirements
WORKDIR /source
RUN pip install --no-cache-dir uv==0.13.15
COPY pyproject.toml requirements.lock deepspeech_tf/exporting/no-tensorflow.txt ./
RUN set -- --quiet --no-cache --no-header --no-annotate --constraints requirements.lock \
        pyproject.toml \
    && uv pip compile "$@" --excludes no-tensorflow.txt >onnx.txt \
    && uv pip compile "$@" --extra loader --extra parquet >cpu.txt \
    && uv pip compile "$@" --extra loader --extra parquet --extra gpu >gpu.txt


FROM requirements AS package
COPY . .
RUN uv pip install --quiet --no-cache --no-deps --compile-bytecode --prefix /package .


# NumPy's tests and ONNX Runtime's tools for converting models are never imported.
FROM base AS onnx
COPY --from=requirements /source/onnx.txt /opt/requirements/
RUN pip install --no-cache-dir --no-deps --requirement /opt/requirements/onnx.txt \
    && find /opt/venv/lib/python3*/site-packages/numpy -name tests -prune -exec rm -r {} + \
    && rm -r /opt/venv/lib/python3*/site-packages/onnxruntime/quantization \
        /opt/venv/lib/python3*/site-packages/onnxruntime/tools \
        /opt/venv/lib/python3*/site-packages/onnxruntime/transformers


# With no compiler in the image, the C++ headers of TensorFlow are 400 MB of dead weight.
FROM base AS cpu
COPY --from=requirements /source/cpu.txt /opt/requirements/
RUN pip install --no-cache-dir --no-deps --requirement /opt/requirements/cpu.txt \
    && rm -r /opt/venv/lib/python3*/site-packages/tensorflow/include


# TensorFlow's own search path leaves out some of the wheels' folders, so the loader is told of
# them all. /usr/local/cuda is where XLA looks for ptxas and libdevice.
FROM cpu AS gpu
COPY --from=requirements /source/gpu.txt /opt/requirements/
RUN pip install --no-cache-dir --no-deps --requirement /opt/requirements/gpu.txt \
    && ls -d /opt/venv/lib/python3*/site-packages/nvidia/*/lib >/etc/ld.so.conf.d/cuda-wheels.conf \
    && ldconfig \
    && ln -s /opt/venv/lib/python3*/site-packages/nvidia/cuda_nvcc /usr/local/cuda


# DEVICE names a stage above, not an image that could be tagged.
# hadolint ignore=DL3006
FROM ${DEVICE}
USER 10001:10001
COPY --from=package /package /opt/venv
