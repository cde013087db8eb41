package configfile

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

// A probe's identity is stored with its verdicts and faults, so the text that
// is hashed here is a stored format. No Go name is part of it.

// probeID goes by the probe as it is written, since a resolved path differs
// between a node and the laptop that previews its config. A field that is not
// given adds nothing, so a new one changes no identity.
func probeID[Doc checkDoc | probeDoc | whenDoc | scopeDoc](d Doc) string {
	digest := sha256.New()
	var add func(name string, v reflect.Value)
	add = func(name string, v reflect.Value) {
		switch {
		case v.IsZero():
		case v.Type() == reflect.TypeFor[scalar]():
			s, _ := reflect.TypeAssert[scalar](v)
			fmt.Fprintf(digest, "%s=%q", name, s.value)
		case v.Kind() == reflect.Slice:
			for _, item := range v.Seq2() {
				add(name, item)
			}
		default:
			for field, value := range v.Fields() {
				add(name+"."+hashedName(field.Tag.Get("yaml")), value)
			}
		}
	}
	add("", reflect.ValueOf(d))
	return fmt.Sprintf("%.4x", digest.Sum(nil))
}

var irregularNames = map[string]string{
	"http": "HTTP", "tcp": "TCP", "insecureSkipVerify": "Insecure",
	",line": "Self", ",short": "Self", ",inline": "patternDoc",
}

// hashedName spells a field of the config as identities do.
func hashedName(field string) string {
	return cmp.Or(irregularNames[field], strings.ToUpper(field[:1])+field[1:])
}

// importedProbeID is for a rule of node-problem-detector's, which has no
// resolved path. The JSON tags of its probe fix the text.
func importedProbeID(p probe.Probe) string {
	text, _ := json.Marshal(p) // a probe is plain values
	return fmt.Sprintf("%.4x", sha256.Sum256(text))
}

// importedDigest covers what a monitor's file says of one rule.
func importedDigest(c config.Check) string {
	text, _ := json.Marshal([]string{c.ProbeID, c.Judged(), c.Condition, c.Reason, c.PassReason, c.PassMessage}) // strings always marshal
	return fmt.Sprintf("%.4x", sha256.Sum256(text))
}
