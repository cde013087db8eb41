package facts

import (
	"slices"
	"strings"
)

// The kernel has some ten thousand options. They are held once, as the feature's
// attributes. Facts lists only those that are asked for, and Lookup finds the rest.
const (
	KernelConfig        = "kernel-config"
	KernelConfigFeature = "kernel.config"
	optionPrefix        = KernelConfig + "."
)

var publishedOptions = []string{"NO_HZ", "NO_HZ_IDLE", "NO_HZ_FULL", "PREEMPT"}

// option returns the fact for a kernel option, if s is the kernel's config.
func (s Source) option(name string) (Fact, bool) {
	option, isOption := strings.CutPrefix(name, optionPrefix)
	if !isOption {
		return Fact{}, false
	}
	value, ok := s.Features[KernelConfigFeature].Attributes[option]
	if value == "y" || value == "m" {
		value = "true"
	}
	return Fact{Value: value, Hidden: !slices.Contains(publishedOptions, option)}, ok
}

// ListOptions returns the kernel's config with Facts for what d could publish.
func (s Source) ListOptions(d Demand) Source {
	options := s.Features[KernelConfigFeature].Attributes
	if len(options) == 0 {
		return s
	}
	s.Facts = map[string]Fact{}
	list := func(name string) {
		if fact, ok := s.option(name); ok {
			s.Facts[name] = fact
		}
	}
	for _, name := range d.Facts {
		list(name)
	}
	for _, option := range publishedOptions {
		list(optionPrefix + option)
	}
	if d.All {
		for option := range options {
			list(optionPrefix + option)
		}
	}
	return s
}

// optionsAmong returns the kernel's config as a feature that has only the
// options behind these facts, or nil for any other source.
func (s Source) optionsAmong(facts map[string]Fact) map[string]Elements {
	if s.Name != KernelConfig {
		return nil
	}
	options := map[string]string{}
	for name := range facts {
		if option, isOption := strings.CutPrefix(name, optionPrefix); isOption {
			options[option] = s.Features[KernelConfigFeature].Attributes[option]
		}
	}
	return map[string]Elements{KernelConfigFeature: {Attributes: options}}
}
