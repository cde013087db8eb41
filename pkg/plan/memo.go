package plan

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The memo is not part of the record, because an older muster drops the fields
// of a record that it does not know.
const memoAnnotation = "muster.internal/state"

// MemoAnnotation returns the annotation that holds an instance's memo.
func MemoAnnotation(instance string) string {
	if instance == "" {
		return memoAnnotation
	}
	return memoAnnotation + "-" + instance
}

// ReadMemo returns the [Desired.Memo] that an instance last stored on node, or
// "" if there is none. Anyone who can annotate the Node can write it.
func ReadMemo(node *corev1.Node, instance string) string {
	return node.Annotations[MemoAnnotation(instance)]
}

// VersionOfMemo returns the "version" of a memo that is a JSON object, or 0.
func VersionOfMemo(memo string) int {
	var stored struct {
		Version int `json:"version"`
	}
	_ = json.Unmarshal([]byte(memo), &stored) // any other text has no version
	return stored.Version
}

// CheckMemo returns [ErrNewerRecord] if an instance's memo has a later version
// than known. A caller that knows version 0 has no versions.
func CheckMemo(node *corev1.Node, instance string, known int) error {
	if found := VersionOfMemo(ReadMemo(node, instance)); known > 0 && found > known {
		return fmt.Errorf("%w (%s has version %d)", ErrNewerRecord, MemoAnnotation(instance), found)
	}
	return nil
}

func storeMemo(node *corev1.Node, instance, memo string) {
	if memo == "" {
		delete(node.Annotations, MemoAnnotation(instance))
		return
	}
	put(&node.Annotations, MemoAnnotation(instance), memo)
}

// isMemo reports whether k is any instance's memo, which no key may fight.
func (k Key) isMemo() bool {
	return k.Kind == Annotation && (k.Name == memoAnnotation || strings.HasPrefix(k.Name, memoAnnotation+"-"))
}
