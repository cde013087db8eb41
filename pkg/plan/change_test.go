package plan_test

import (
	"strings"
	"testing"

	"github.com/muster/muster/pkg/plan"
)

func TestAChangeIsOneSafeLine(t *testing.T) {
	k := plan.Key{Kind: plan.Label, Name: "k"}
	for want, c := range map[string]plan.Change{
		"+ label  k  a  config.yaml:3":                  {Op: plan.Add, Key: k, To: "a", Why: "config.yaml:3"},
		"+ taint  example.com/k:NoExecute":              {Op: plan.Add, Key: taintKey},
		`~ label  k  "" → b`:                            {Op: plan.Update, Key: k, To: "b"},
		"~ condition  DiskHealthy  True":                {Op: plan.Update, Key: conditionKey, From: "True", To: "True"},
		"- label  k  a":                                 {Op: plan.Remove, Key: k, From: "a"},
		"= label  k  a":                                 {Op: plan.Claim, Key: k, From: "a", To: "a"},
		"= label  k  no longer owned":                   {Op: plan.Release, Key: k},
		"? label  k  held  no row":                      {Op: plan.Held, Key: k, Why: "no row"},
		"! label  k  wanted gpu, found cpu":             {Op: plan.Conflict, Key: k, From: "cpu", To: "gpu"},
		"! label  k  refused  too long":                 {Op: plan.Refused, Key: k, Why: "too long"},
		`+ label  k  "a\nb"  "\x1b[2J"`:                 {Op: plan.Add, Key: k, To: "a\nb", Why: "\x1b[2J"},
		`= "\x1b[2J"  "a\rb"  no longer owned`:          {Op: plan.Release, Key: plan.Key{Kind: "\x1b[2J", Name: "a\rb"}},
		"+ label  k  " + strings.Repeat("é", 160) + "…": {Op: plan.Add, Key: k, To: strings.Repeat("é", 161)},
	} {
		if got := c.String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func FuzzLabelSafe(f *testing.F) {
	for _, seed := range []string{"", "a b", "-é-", "\xff", strings.Repeat("a.", 40)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		safe := plan.LabelSafe(text)
		if err := labelKey.Validate(safe); err != nil {
			t.Errorf("LabelSafe(%q) = %q: %v", text, safe, err)
		}
		if labelKey.Validate(text) == nil && safe != text {
			t.Errorf("the valid value %q became %q", text, safe)
		}
	})
}

func TestLabelSafeReplacesCutsAndTrims(t *testing.T) {
	for text, want := range map[string]string{
		"Intel(R) Xeon(R)":               "Intel_R_Xeon_R",
		"[1-5,9-12]":                     "1-5_9-12",
		"6.6.31+rpt-v8+":                 "6.6.31_rpt-v8",
		"東京":                             "",
		strings.Repeat("a", 70):          strings.Repeat("a", 63),
		strings.Repeat("a", 62) + " end": strings.Repeat("a", 62),
	} {
		if got := plan.LabelSafe(text); got != want {
			t.Errorf("LabelSafe(%q) = %q, want %q", text, got, want)
		}
	}
}
