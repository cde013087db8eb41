package suggest_test

import (
	"testing"

	"github.com/muster/muster/internal/model/suggest"
)

func TestHintNamesTheNearestChoiceOrThemAll(t *testing.T) {
	const all = "expected one of labels, takeOver, taints, cpu"
	for word, want := range map[string]string{
		"label":     `did you mean "labels"?`,
		"lables":    `did you mean "labels"?`,
		"TAKEOVER":  `did you mean "takeOver"?`,
		"take_over": `did you mean "takeOver"?`,
		"tains":     `did you mean "taints"?`,
		"cpus":      `did you mean "cpu"?`,
		"usb":       all,
		"inventory": all,
		"":          all,
	} {
		if got := suggest.Hint(word, []string{"labels", "takeOver", "taints", "cpu"}); got != want {
			t.Errorf("Hint(%q) = %s, want %s", word, got, want)
		}
	}
}
