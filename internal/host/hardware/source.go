package hardware

import "github.com/muster/muster/internal/model/facts"

// hostSources is every source that is read from the host.
var hostSources = []*hostSource{
	&cpuSource, &securitySource, &pstateSource, &cstateSource, &sstSource, &rdtSource, &coprocessorSource,
	&memorySource, &installedSource, &numaSource, &hugepagesSource, &nvdimmSource,
	&pciSource, &linkWidthSource, &usbSource, &networkSource, &virtualNetworkSource, &infiniBandSource, &storageSource,
	&firmwareSource, &driverSource,
	&kernelVersionSource, &kernelConfigSource, &loadedModuleSource, &enabledModuleSource, &selinuxSource, &kvmSource,
	&osReleaseSource, &dmiSource, &identitySource, &machineIDSource, &bootIDSource,
}

// A hostSource is a part of the machine that is read, and can fail, on its own.
type hostSource struct {
	// name is that of its declaration in [facts.HostSources].
	name string
	read func(*Host, found) error
	// stamp, if set, is far cheaper than read and changes when the source does.
	// It is "" when it cannot tell.
	stamp func(*Host) string

	// A pluggable source is kept current with no demand. Its stamp makes that cheap.
	pluggable bool
	// An optional source that fails is skipped, unless a config asks for it.
	optional bool
}

func (s *hostSource) readFrom(h *Host) facts.Source {
	f := found{facts.Found{Facts: map[string]facts.Fact{}, Features: map[string]facts.Elements{}}}
	if err := s.read(h, f); err != nil {
		return facts.Source{Name: s.name, Err: err}
	}
	return f.Source(s.name)
}

// found collects what one source gives.
type found struct{ facts.Found }

// attributes records a feature, and each of its attributes as a fact after prefix.
func (f found) attributes(feature, prefix string, all map[string]string, published func(name string) bool) {
	f.Features[feature] = facts.Elements{Attributes: all}
	for name, value := range all {
		f.Facts[prefix+name] = facts.Fact{Value: value, Hidden: !published(name)}
	}
}

func every(string) bool { return true }
func none(string) bool  { return false }
