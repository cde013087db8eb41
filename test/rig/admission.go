package rig

const criticalPodsNeedQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]`

// AdmitLikeGKE restarts a [Private] cluster's API server, which then admits a pod
// of a system priority only where a quota covers its class.
func (r *Rig) AdmitLikeGKE() {
	r.T.Helper()
	r.restartWith("--admission-control-config-file=" + r.File("admission.yaml", criticalPodsNeedQuota))
}

// ServeMutatingPolicies restarts a [Private] cluster's API server with
// MutatingAdmissionPolicy, which is off in Kubernetes 1.34.
func (r *Rig) ServeMutatingPolicies() {
	r.T.Helper()
	r.restartWith("--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
}

func (r *Rig) restartWith(flags ...string) {
	r.T.Helper()
	r.APIServerFlags = append(r.APIServerFlags, flags...)
	r.StopAPIServer()
	Must(r.T, r.StartAPIServer(r.T.Context()))
}
