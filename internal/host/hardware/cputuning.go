package hardware

import (
	"cmp"
	"slices"
	"strconv"
)

// Tools set every CPU's governor at once, so the first stands for hundreds.
func (h *Host) pstateStamp() string {
	return h.try(cpus, "intel_pstate/status") + h.try(cpus, "intel_pstate/no_turbo") + h.try(cpus, "cpufreq/policy0/scaling_governor")
}

func (h *Host) pstate(f found) error {
	status, statusErr := h.optional(cpus, "intel_pstate/status")
	policies, listErr := h.numbered(cpus+"/cpufreq", "policy")
	attributes := map[string]string{}
	if status != "" && status != "off" {
		attributes["status"] = status
		if noTurbo := h.try(cpus, "intel_pstate/no_turbo"); noTurbo != "" {
			attributes["turbo"] = strconv.FormatBool(noTurbo == "0")
		}
	}
	if status == "active" {
		if governors := h.policyValues(policies, "scaling_governor"); len(governors) == 1 {
			attributes["scaling_governor"] = governors[0]
		}
	}
	f.attributes("cpu.pstate", "cpu-pstate.", attributes, every)
	return cmp.Or(h.mounted(cpus), statusErr, listErr)
}

// policyValues returns the different values that cpufreq policies have in a
// file. That of an offline CPU cannot be read, and does not count.
func (h *Host) policyValues(policies []string, file string) (values []string) {
	for _, policy := range policies {
		if value := h.try(cpus, "cpufreq", policy, file); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

func (h *Host) cstate(f found) error {
	driver, err := h.optional(cpus, "cpuidle/current_driver")
	attributes := map[string]string{}
	if driver == "intel_idle" {
		var deepest string
		deepest, err = h.id("sys/module/intel_idle/parameters/max_cstate")
		attributes["enabled"] = strconv.FormatBool(positive(deepest))
	}
	f.attributes("cpu.cstate", "cpu-cstate.", attributes, every)
	return cmp.Or(h.mounted(cpus), err)
}

func (h *Host) sstStamp() string {
	return h.onlineCPUs() + " " + h.try(cpus, "cpufreq/policy0/base_frequency")
}

// sst sees Speed Select in cores of one kind with different base frequencies.
func (h *Host) sst(f found) error {
	hybrid, hybridErr := h.exists("sys/devices", "cpu_atom")
	policies, listErr := h.numbered(cpus+"/cpufreq", "policy")
	attributes := map[string]string{}
	if !hybrid && len(h.policyValues(policies, "base_frequency")) > 1 {
		attributes["bf.enabled"] = "true"
	}
	f.attributes("cpu.sst", "cpu-power.sst_", attributes, every)
	return cmp.Or(hybridErr, listErr)
}

func (h *Host) rdt(f found) error {
	p, err := h.firstProcessor()
	if err != nil {
		return err
	}
	attributes := map[string]string{}
	for name, on := range map[string]bool{
		"RDTMON":  p.has("cqm_llc"),
		"RDTCMT":  p.has("cqm_occup_llc"),
		"RDTMBM":  p.has("cqm_mbm_total") && p.has("cqm_mbm_local"),
		"RDTMBA":  p.has("mba"),
		"RDTL2CA": p.has("cat_l2"),
		"RDTL3CA": p.has("cat_l3"),
	} {
		if on {
			attributes[name] = "true"
		}
	}
	text, err := h.optional("sys/fs/resctrl/info/L3/num_closids")
	if classes, _ := strconv.Atoi(text); classes > 0 && p.has("cat_l3") {
		attributes["RDTL3CA_NUM_CLOSID"] = strconv.Itoa(classes - 1)
	}
	f.attributes("cpu.rdt", "cpu-rdt.", attributes, none)
	return err
}

func (h *Host) coprocessor(f found) error {
	present, err := h.exists("sys/devices", "vio/ibm,compression-v1/nx_gzip_caps")
	attributes := map[string]string{}
	if present {
		attributes["nx_gzip"] = "true"
	}
	f.attributes("cpu.coprocessor", "cpu-coprocessor.", attributes, every)
	return err
}
