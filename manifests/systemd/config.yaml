# With nothing more than this, the agent registers the host and keeps it Ready.
apiVersion: muster.internal/v1
