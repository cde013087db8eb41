package facts

// HostSources declares all that is read from the host, in the order of the
// reference. Package hardware has a reader for each.
var HostSources = []*HostSource{
	{
		Name: "cpu", From: "`/proc/cpuinfo`, `/sys/devices/system/cpu`, CPUID", Features: []string{"cpu.cpuid", "cpu.model", "cpu.topology"},
		Facts: []Declaration{
			{"cpu-cpuid.<FLAG>", "flag, such as `AVX2` or `X86_64_V3`", "node-feature-discovery's default set, without common flags such as `SSE4`"},
			{"cpu-cpuid.AVX10_VERSION", "such as `1`", always},
			{"cpu-model.vendor_id", "such as `Intel`", always},
			{"cpu-model.family", "such as `6`", always},
			{"cpu-model.id", "such as `106`", always},
			{"cpu-model.hypervisor", "such as `kvm`, or `none`. Only x86 can tell", always},
			{"cpu-model.name", "the model's full name", never},
			{"cpu-microcode", "its revision on x86, such as `0x2b0005c0`", never},
			{"cpu-count", "logical CPUs", always},
			{"cpu-socket_count", "sockets in use", never},
			{"cpu-hardware_multithreading", "`true` or `false`", always},
		},
		derive: Found.cpuFlagFacts,
	},
	{
		Name: "cpu-security", From: "`/sys/module/kvm_*`, `/sys/fs/cgroup`, CPUID", Features: []string{"cpu.security"},
		Facts: []Declaration{
			{"cpu-security.sgx.enabled", "flag: Intel SGX", always},
			{"cpu-security.sgx.epc", "bytes of enclave memory", never},
			{"cpu-security.tdx.enabled", "flag: the host can run Intel TDX guests", always},
			{"cpu-security.tdx.total_keys", "how many", never},
			{"cpu-security.tdx.protected", "flag: this is a TDX guest", always},
			{"cpu-security.sev.enabled", "flag: the host can run AMD SEV guests", always},
			{"cpu-security.sev.asids", "how many", never},
			{"cpu-security.sev.es.enabled", "flag: SEV-ES guests too", always},
			{"cpu-security.sev.encrypted_state_ids", "how many", never},
			{"cpu-security.sev.snp.enabled", "flag: SEV-SNP guests too", always},
			{"cpu-security.se.enabled", "flag: IBM Secure Execution", always},
		},
	},
	{
		Name: "cpu-pstate", From: "`/sys/devices/system/cpu`", Features: []string{"cpu.pstate"},
		Facts: []Declaration{
			{"cpu-pstate.status", "`active` or `passive`, with the `intel_pstate` driver", always},
			{"cpu-pstate.turbo", "`true` or `false`", always},
			{"cpu-pstate.scaling_governor", "such as `performance`, if the driver is active and all CPUs agree", always},
		},
	},
	{
		Name: "cpu-cstate", From: "`/sys/module/intel_idle`", Features: []string{"cpu.cstate"},
		Facts: []Declaration{{"cpu-cstate.enabled", "`true` or `false`, with the `intel_idle` driver", always}},
	},
	{
		Name: "cpu-power", From: "`/sys/devices/system/cpu`", Features: []string{"cpu.sst"},
		Facts: []Declaration{{"cpu-power.sst_bf.enabled", "flag: Intel Speed Select gives some cores a higher base frequency", always}},
	},
	{
		Name: "cpu-rdt", From: "`/proc/cpuinfo`, `/sys/fs/resctrl`", Features: []string{"cpu.rdt"},
		Facts: []Declaration{
			{"cpu-rdt.RDTMON", "flag: resource monitoring", never},
			{"cpu-rdt.RDTCMT", "flag: cache monitoring", never},
			{"cpu-rdt.RDTMBM", "flag: memory bandwidth monitoring", never},
			{"cpu-rdt.RDTMBA", "flag: memory bandwidth allocation", never},
			{"cpu-rdt.RDTL2CA", "flag: L2 cache allocation", never},
			{"cpu-rdt.RDTL3CA", "flag: L3 cache allocation", never},
			{"cpu-rdt.RDTL3CA_NUM_CLOSID", "its classes besides the default, if resctrl is mounted", never},
		},
	},
	{
		Name: "cpu-coprocessor", From: "`/sys/devices/vio`", Features: []string{"cpu.coprocessor"},
		Facts: []Declaration{{"cpu-coprocessor.nx_gzip", "flag: POWER's gzip accelerator", always}},
	},
	{
		Name: "memory", From: "`/proc/meminfo`", Features: []string{"memory.swap"},
		Facts: []Declaration{
			{"memory-gib", "what the kernel can use, to the nearest GiB", always},
			{"memory-kib", "the same in KiB", never},
			{"memory-swap", "flag: swap is on", always},
		},
	},
	{
		Name: "memory-installed_gib", From: "`/sys/devices/system/memory`",
		Facts: []Declaration{
			{"memory-installed_gib", "what is installed: 512 where `memory-gib` is 504. Estimated if the kernel lists no memory blocks", never},
		},
	},
	{
		Name: "memory-numa", From: "`/sys/devices/system/node`", Features: []string{"memory.numa"},
		Facts: []Declaration{
			{"memory-numa", "flag: more than one NUMA node", always},
			{"memory-numa.node_count", "NUMA nodes", never},
		},
	},
	{
		Name: "memory-hugepages", From: "`/sys/kernel/mm/hugepages`", Features: []string{"memory.hugepages"},
		Facts: []Declaration{
			{"memory-hugepages.enabled", "flag: some are reserved", never},
			{"memory-hugepages.<size>", "pages reserved of a size such as `2Mi`", never},
		},
	},
	{
		Name: "memory-nv", From: "`/sys/bus/nd`", Features: []string{"memory.nv"},
		Facts: []Declaration{
			{"memory-nv.present", "flag: an NVDIMM", always},
			{"memory-nv.dax", "flag: a region in DAX mode", always},
		},
	},
	{
		Name: "pci", From: "`/sys/bus/pci`", Features: []string{"pci.device"},
		Facts: []Declaration{
			{"pci-<class>_<vendor>.present", "flag, such as `pci-0302_10de.present`", "classes `03`, `0b40` and `12`"},
			{"pci-<class>_<vendor>.sriov.capable", "flag: one supports virtual functions", "the same classes"},
			{"pci-<class>_<vendor>.count", "how many `lspci` lists, virtual functions included. With none, there is no fact", never},
			{"pci-<class>_<vendor>_<device>.present", "flag", never},
			{"pci-<class>_<vendor>_<device>.count", "how many", never},
			{"pci-<vendor>.present", "flag: a device of any class", never},
			{"pci-<vendor>.count", "how many", never},
			{"rdma.capable", "flag: a Mellanox device", always},
		},
		derive: Found.pciFacts,
	},
	{
		Name: "pci-link_width", From: "`/sys/bus/pci`",
		Facts: []Declaration{
			{"pci-link_width.<vendor>_<device>", "lanes on the narrowest link of a model of 3D controller, accelerator, network card or NVMe drive", never},
		},
	},
	{
		Name: "usb", From: "`/sys/bus/usb`", Features: []string{"usb.device"},
		Facts: []Declaration{
			{"usb-<usbclass>_<vendor>_<product>.present", "flag, such as `usb-0e_046d_0825.present`", "classes `0e`, `ef`, `fe` and `ff`"},
			{"usb-<usbclass>_<vendor>_<product>.count", "how many devices. With none, there is no fact", never},
		},
	},
	{
		Name: "network", From: "`/sys/class/net`", Features: []string{"network.device"},
		Facts: []Declaration{
			{"network-sriov.capable", "flag: an interface supports virtual functions", always},
			{"network-sriov.configured", "flag: an interface has some", always},
			{"network-max_speed_mbps", "the fastest link that is up on a physical interface", never},
		},
	},
	{
		Name: "network-virtual", From: "`/sys/class/net`", Features: []string{"network.virtual"},
		Costly: true,
	},
	{
		Name: "infiniband", From: "`/sys/class/infiniband`",
		Facts: []Declaration{
			{"infiniband-ports.count", "ports, without RoCE and virtual functions; 0 with none", never},
			{"infiniband-ports.active", "how many are active", never},
			{"infiniband-min_rate_gbps", "the slowest of those", never},
			{"infiniband-max_rate_gbps", "the fastest", never},
		},
	},
	{
		Name: "storage", From: "`/sys/block`", Features: []string{"storage.block"},
		Facts: []Declaration{
			{"storage-nonrotationaldisk", "flag", always},
			{"storage-nvme.count", "NVMe disks, such as `nvme0n1`; 0 with none", never},
		},
	},
	{
		Name: "firmware", From: "`/sys/class`, `/sys/block`, network drivers",
		Facts: []Declaration{
			{"firmware-<vendor>_<device>.version", "the oldest on a model of network card or NVMe drive", never},
			{"firmware-disk.<model>.version", "the same for a SATA or SAS disk", never},
		},
	},
	{
		Name: "driver", From: "`/sys/module`",
		Facts: []Declaration{
			{"driver-nvidia.version", "such as `570.86.15`", never},
			{"driver-amdgpu.version", "if it is AMD's build, and not the kernel's own", never},
			{"driver-mlx5_core.version", "if it is NVIDIA's build", never},
		},
	},
	{
		Name: "kernel-version", From: "`/proc/sys/kernel/osrelease`", Features: []string{"kernel.version"},
		Facts: []Declaration{
			{"kernel-version.full", "such as `6.8.0-45-generic`", always},
			{"kernel-version.major", "such as `6`", always},
			{"kernel-version.minor", "such as `8`", always},
			{"kernel-version.revision", "such as `0`", always},
		},
	},
	{
		Name: KernelConfig, From: "`/proc/config.gz`, `/boot`, `/lib/modules`, `/usr/lib` or `/usr/src`", Features: []string{KernelConfigFeature},
		Facts: []Declaration{
			{"kernel-config.<OPTION>", "`true` for `y` or `m`, else the option's value. The name has no `CONFIG_`", never},
			{"kernel-config.NO_HZ", "flag", always},
			{"kernel-config.NO_HZ_FULL", "flag", always},
			{"kernel-config.NO_HZ_IDLE", "flag", always},
			{"kernel-config.PREEMPT", "flag", always},
		},
		Costly: true,
	},
	{
		Name: "kernel-loadedmodule", From: "`/proc/modules`", Features: []string{"kernel.loadedmodule"},
		Facts: []Declaration{
			{"kernel-loadedmodule.<module>", "flag, with `_` for any `-` in the name", never},
			{"rdma.available", "flag: `ib_uverbs` and `rdma_ucm` are loaded", always},
		},
		derive: Found.loadedModuleFacts,
	},
	{
		Name: "kernel-enabledmodule", From: "`/proc/modules`, `/lib/modules/*/modules.builtin`", Features: []string{"kernel.enabledmodule"},
		Facts:  []Declaration{{"kernel-enabledmodule.<name>", "flag: loaded or built in. A built-in module keeps any `-`", never}},
		derive: func(f Found) { f.hideFlags("kernel.enabledmodule", "kernel-enabledmodule.") },
	},
	{
		Name: "kernel-selinux", From: "`/sys/fs/selinux`", Features: []string{"kernel.selinux"},
		Facts: []Declaration{{"kernel-selinux.enabled", "flag: SELinux is enforcing", always}},
	},
	{
		Name: "kernel-kvm", From: "`/sys/devices/virtual/misc`", Features: []string{"kernel.kvm"},
		Facts: []Declaration{{"kernel-kvm.enabled", "flag: the host can run KVM guests", never}},
	},
	{
		Name: "system", From: "`/etc/os-release`", Features: []string{"system.osrelease"},
		Facts: []Declaration{
			{"system-os_release.<FIELD>", "any field, such as `PRETTY_NAME`", never},
			{"system-os_release.ID", "such as `ubuntu`", always},
			{"system-os_release.VERSION_ID", "such as `24.04`", always},
			{"system-os_release.VERSION_ID.major", "such as `24`", always},
			{"system-os_release.VERSION_ID.minor", "such as `04`", always},
		},
	},
	{
		Name: "dmi", From: "`/sys/class/dmi`", Features: []string{"system.dmiid"},
		Facts: dmiFacts,
	},
	{
		Name: "host", From: "the agent", Features: []string{"system.name"},
		Facts: []Declaration{
			{"host-name", "the Node's name", always},
			{"host-arch", "`amd64`, `arm64` and so on", always},
		},
	},
	{
		Name: "host-machine_id", From: "`/etc/machine-id`",
		Facts: []Declaration{{"host-machine_id", "the machine ID", always}},
	},
	{
		Name: "host-boot_id", From: "`/proc/sys/kernel/random`",
		Facts: []Declaration{{"host-boot_id", "the boot ID", always}},
	},
}

// Serial numbers and the UUID are left out: only root may read them.
var dmiFacts = []Declaration{
	{"dmi-sys_vendor", "such as `Dell Inc.`", always},
	{"dmi-product_name", "such as `PowerEdge R760xa`", always},
	{"dmi-product_family", fromFirmware, always},
	{"dmi-product_sku", fromFirmware, always},
	{"dmi-product_version", fromFirmware, always},
	{"dmi-bios_date", fromFirmware, always},
	{"dmi-bios_vendor", fromFirmware, always},
	{"dmi-bios_version", fromFirmware, always},
	{"dmi-board_name", fromFirmware, always},
	{"dmi-board_vendor", fromFirmware, always},
	{"dmi-board_version", fromFirmware, always},
	{"dmi-chassis_asset_tag", fromFirmware, always},
	{"dmi-chassis_type", fromFirmware, always},
	{"dmi-chassis_vendor", fromFirmware, always},
	{"dmi-board_asset_tag", fromFirmware, never},
	{"dmi-chassis_version", fromFirmware, never},
}

const fromFirmware = "as the firmware gives it"
