package probe

import "time"

// MaxNotes bounds one probe's [Notes].
const MaxNotes = 16 << 10

// Notes are what a probe wants to be told at its next run, even after a reboot,
// as JSON. They are kept on the Node, where others can write: a probe compares
// them with what it finds, and never opens or runs anything that they name.
type Notes string

// NoNotes in an [Outcome] ends the notes that there were. Empty ones leave them as they are.
const NoNotes Notes = "{}"

// MarshalJSON keeps the notes readable in the JSON that holds them.
func (n Notes) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (n *Notes) UnmarshalJSON(text []byte) error {
	*n = Notes(text)
	return nil
}

// A Past is a probe's notes, with whose they are. It is a stored format.
type Past struct {
	// Kind and ID are the probe's.
	Kind string `json:"kind"`
	ID   string `json:"id,omitempty"`
	// MachineID and SystemUUID are the machine's, as far as they are known.
	MachineID  string `json:"machineID,omitempty"`
	SystemUUID string `json:"systemUUID,omitempty"`
	// Cleared is the time on the last order to clear. Accept is set from that
	// order until the probe has taken what it finds for normal.
	Cleared time.Time `json:"cleared,omitzero"`
	Accept  bool      `json:"accept,omitempty"`
	Notes   Notes     `json:"notes,omitempty"`
	// Era rises when anything but the probe changes the Past, which makes the
	// runs before that count for nothing.
	Era int `json:"-"`
}

// HasPast reports whether a probe needs its [Past] to run.
func HasPast(p Probe) bool {
	switch p := p.(type) {
	case Devices:
		return true
	case Sysfs:
		return p.Within > 0
	}
	return false
}

// TakesNotes reports whether a probe may have a [Past], whether or not it needs one.
func TakesNotes(p Probe) bool {
	switch p.(type) {
	case Devices, Sysfs, NVMe, NvidiaSmi:
		return true
	}
	return false
}
