package configfile

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/model/config"
)

func TestRepeatAndRun(t *testing.T) {
	const week = 168 * time.Hour
	for fields, want := range map[string]config.Repeat{
		"kernelLog: x":                            {Count: 3, Within: week},
		"kernelLog: x, repeat: false":             {},
		"kernelLog: x, until: cleared":            {},
		"exec: x, repeat: true":                   {Count: 3, Within: week},
		"exec: x, repeat: {count: 2, within: 1h}": {Count: 2, Within: time.Hour},
	} {
		equal(t, want, mustLoad(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{}).Checks[0].Repeat)
	}
	equal(t, time.Hour, mustLoad(t, header+"checks: [{name: a, exec: x, run: onReturn}]", config.Flags{}).Checks[0].Timeout)

	for fields, want := range map[string]string{
		"exec: x, repeat: 3":                                     "repeat is true, false or {count, within}",
		"exec: x, repeat: {count: 21}":                           "limit of 20",
		"exec: x, repeat: true, gate: once, taint: k:NoSchedule": "neither a gate",
		"exec: x, run: later":                                    "not always or onReturn",
		"kernelLog: x, run: onReturn":                            "a probe that runs and ends",
		"exec: x, run: onReturn, interval: 1m":                   "cannot have interval",
	} {
		if _, err := load(t, header+"checks: [{name: a, "+fields+"}]", config.Flags{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
