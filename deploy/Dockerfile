# NOT RUN: this image has been neither built nor tried on an NPU.
#
#   docker build -f deploy/Dockerfile --build-arg TAG=v0.23.0-310p -t ascend-serve .
#
# The tag's suffix must be the chip's: none for A2, else -a3, -310p or -950dt.
ARG TAG=v0.23.0
FROM quay.io/ascend/vllm-ascend:${TAG}

COPY pyproject.toml README.md LICENSE /opt/ascend-npu-cli/
COPY ascend_cli /opt/ascend-npu-cli/ascend_cli
COPY runtime /opt/ascend-npu-cli/runtime
COPY recipes /opt/ascend-npu-cli/recipes
RUN python3 -m pip install --no-cache-dir '/opt/ascend-npu-cli[stacks]'

# Run folders, with the evidence of a hang, go under this. Mount it, so that they outlive the container.
ENV XDG_STATE_HOME=/var/lib
EXPOSE 8000

# CANN and NNAL are found through variables that these scripts set. `exec` lets SIGTERM reach ascend.
ENTRYPOINT ["/bin/bash", "-c", "words=(\"$@\"); set --; for script in /usr/local/Ascend/{ascend-toolkit,cann,nnal/atb}/set_env.sh; do [ -f $script ] && source $script; done; exec ascend \"${words[@]}\"", "ascend"]
CMD ["doctor"]
