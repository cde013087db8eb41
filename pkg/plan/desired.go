package plan

import (
	"path"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// Desired is what one agent wants of its Node. A key that the agent owns and
// Desired does not mention is removed.
type Desired struct {
	Keys map[Key]Want
	// TakeOver lists the keys, or globs, that may be claimed from other
	// writers. A "*" also matches "/".
	TakeOver []string
	// Instance chooses the ownership record. It is empty for the default one.
	Instance string
	// Checks is stored in the record as it is.
	Checks map[string]CheckNote
	// Memo is the caller's own state. It is stored in an annotation beside the
	// record, in the same request, and is removed when empty; see [ReadMemo].
	Memo string
	// MemoVersion, if set, is the latest version of the memo that the caller can
	// read. A newer memo holds every key, as a newer record does; see [CheckMemo].
	MemoVersion int

	addresses []corev1.NodeAddress
	info      corev1.NodeSystemInfo
}

// State is what is wanted of a key.
type State int

const (
	// Present keeps the key at its value.
	Present State = iota
	// Absent removes the key if it is ours.
	Absent
	// Hold leaves the key as it is, there or not.
	Hold
	// Lift is Absent, and also removes another writer's taint of the same value.
	Lift
	// Withdraw is Absent, and also takes the key off the Node and out of the
	// record of any other instance that lists it with the same Source.
	Withdraw
)

// Want is what is wanted of one key. The zero State is [Present].
type Want struct {
	State State
	// Value is a condition's status, a resource's quantity, or else the text.
	Value string
	// Reason and Message belong to a condition.
	Reason, Message string
	// Since, if it is set, is when a condition took this status. The default is when it is written.
	Since time.Time
	// Source is recorded with the key, so a new source costs a write.
	Source string
	// Why is shown to people and never stored.
	Why string
	// Optional keys are the last to get room in the Node's annotations, where
	// the record lives, and give it up to other keys that need it.
	Optional bool
	// Shared keys are written whoever set them, and are never recorded. So one
	// stays as it is when nothing is said of it.
	Shared bool
}

// Set says what is wanted of a key, replacing what was said before.
func (d *Desired) Set(key Key, want Want) {
	if d.Keys == nil {
		d.Keys = map[Key]Want{}
	}
	d.Keys[key] = want
}

// SetSystemInfo wants the Node's addresses and system info, which a Node with no
// kubelet has nobody else to report. The kubelet's version is left out, since
// it is how everyone tells that a kubelet has come.
func (d *Desired) SetSystemInfo(addresses []corev1.NodeAddress, info corev1.NodeSystemInfo, why string) {
	info.KubeletVersion = ""
	d.addresses, d.info = addresses, info
	d.Set(addressesField, Want{Value: addressesText(addresses), Why: why})
	d.Set(infoField, Want{Value: infoText(info), Why: why})
}

// want returns what is wanted of key, as it will read back. JSON cannot carry
// other text than UTF-8, so anything else would look like drift for ever.
func (d *Desired) want(key Key) (Want, bool) {
	want, ok := d.Keys[key]
	for _, text := range []*string{&want.Value, &want.Reason, &want.Message, &want.Source} {
		*text = validUTF8(*text)
	}
	return want, ok
}

func validUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, string(utf8.RuneError))
}

// TakesOver reports whether TakeOver lets key be claimed from another writer.
func (d *Desired) TakesOver(key Key) bool {
	// path.Match stops "*" at a slash, so hide the slashes from it.
	hide := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	bare, _, _ := strings.Cut(key.Name, ":")
	for _, glob := range d.TakeOver {
		for _, name := range []string{key.Name, bare} {
			if ok, _ := path.Match(hide(glob), hide(name)); ok {
				return true
			}
		}
	}
	return false
}
