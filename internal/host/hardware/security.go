package hardware

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// The kinds of confidential guest. The cgroup resource counts how many can run at once.
var confidentialGuests = []struct{ enabled, file, count, resource string }{
	{"tdx.enabled", "sys/module/kvm_intel/parameters/tdx", "tdx.total_keys", "tdx"},
	{"sev.enabled", "sys/module/kvm_amd/parameters/sev", "sev.asids", "sev"},
	{"sev.es.enabled", "sys/module/kvm_amd/parameters/sev_es", "sev.encrypted_state_ids", "sev_es"},
	{enabled: "sev.snp.enabled", file: "sys/module/kvm_amd/parameters/sev_snp"},
	{enabled: "se.enabled", file: "sys/firmware/uv/prot_virt_host"},
}

func (h *Host) security(f found) error {
	p, err := h.firstProcessor()
	if err := cmp.Or(err, h.mounted("sys/module")); err != nil {
		return err
	}
	attributes := map[string]string{}
	for _, guest := range confidentialGuests {
		state, err := h.optional(guest.file)
		if err != nil {
			return err
		}
		if state != "Y" && state != "1" {
			continue
		}
		attributes[guest.enabled] = "true"
		count, err := h.miscCapacity(guest.resource)
		if err != nil {
			return err
		}
		if count != "" {
			attributes[guest.count] = count
		}
	}
	if p.has("tdx_guest") || slices.Contains(p.chip.flags, "TDX_GUEST") {
		attributes["tdx.protected"] = "true"
	}
	enclave, err := h.enclaveBytes(p)
	if enclave > 0 {
		attributes["sgx.enabled"], attributes["sgx.epc"] = "true", strconv.FormatUint(enclave, 10)
	}
	f.attributes("cpu.security", "cpu-security.", attributes, func(name string) bool {
		return strings.HasSuffix(name, ".enabled") || name == "tdx.protected"
	})
	return err
}

// miscCapacity returns the limit on a resource of the misc cgroup controller, or "".
func (h *Host) miscCapacity(resource string) (count string, err error) {
	if resource == "" {
		return "", nil
	}
	v2, errV2 := h.optional("sys/fs/cgroup/misc.capacity")
	v1, errV1 := h.optional("sys/fs/cgroup/misc/misc.capacity")
	fields(cmp.Or(v2, v1), " ", func(name, value string) {
		if name == resource {
			count = value
		}
	})
	return count, cmp.Or(errV2, errV1)
}

// enclaveBytes is what CPUID says, or else the total of the NUMA nodes, which
// Linux shows from 5.17 on.
func (h *Host) enclaveBytes(p *processor) (uint64, error) {
	if p.chip.enclaveBytes > 0 || !p.has("sgx") {
		return p.chip.enclaveBytes, nil
	}
	nodes, err := h.numbered(numaNodes, "node")
	var total uint64
	for _, node := range nodes {
		text, readErr := h.optional(numaNodes, node, "x86/sgx_total_bytes")
		size, _ := strconv.ParseUint(text, 10, 64)
		total, err = total+size, cmp.Or(err, readErr)
	}
	return total, err
}
