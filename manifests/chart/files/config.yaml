# As shipped, this asks for nothing, so the agent sets no key.
# The examples folder has configs to start from.
apiVersion: muster.internal/v1
