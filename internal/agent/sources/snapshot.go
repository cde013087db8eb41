package sources

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
)

// A Snapshot is what was known at one moment. It is never modified.
type Snapshot struct {
	// Config is the last good one.
	Config *config.Config
	// ConfigErr is why the config on disk is not in use.
	ConfigErr error
	Facts     facts.Set

	outdated chan struct{}
}

// Outdated is closed when there is a newer Snapshot, which differs from this one.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

// Invalid returns the errors in the content of the named sources, or of all.
func (s *Snapshot) Invalid(names ...string) error {
	sources := s.Facts.Sorted()
	if len(names) > 0 {
		sources = nil
		for _, name := range names {
			sources = append(sources, s.Facts[name])
		}
	}
	var errs []error
	for _, source := range sources {
		if source.Invalid {
			errs = append(errs, source.Err)
		}
	}
	return errors.Join(errs...)
}

func (s *Snapshot) equal(other *Snapshot) bool {
	return s.Config == other.Config && fmt.Sprint(s.ConfigErr) == fmt.Sprint(other.ConfigErr) && s.Facts.Equal(other.Facts)
}
