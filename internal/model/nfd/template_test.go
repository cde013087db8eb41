package nfd

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	gotemplate "text/template"
)

var matched = domains{
	"pci":    {"device": {{"class": "0302", "vendor": "10de"}, {"class": "0200", "vendor": "15b3", "sriov_totalvfs": "8"}}, "none": nil},
	"system": {"dmiid": {{"Name": "product_name", "Value": "Big Box (2U)"}}},
}

func runTemplate(text string) (string, error) {
	t, problem := ParseTemplate(text)
	if problem != nil {
		return "", problem
	}
	return t.execute(matched, new(maxSteps))
}

func runGoTemplate(text string) (string, error) {
	t, err := gotemplate.New("").Option("missingkey=error").Parse(text)
	if err != nil {
		return "", err
	}
	var output strings.Builder
	err = t.Execute(&output, matched)
	return output.String(), err
}

// builtins are templates that need nothing of Sprig's. Some of them fail.
var builtins = []string{
	"a=b", "{{/* note */}}a={{ len .pci.device }}\n", "{{ .pci.device | len }}", "a  {{- 1 -}}  b", `{{ true }}{{ "x" }}{{ 0x10 }}{{ 'a' }}`,
	"{{ range .pci.device }}d.{{ .class }}-{{ .vendor }}=true\n{{ end }}",
	"{{ range $i, $d := .pci.device }}{{ $i }}:{{ $d.vendor }}:{{ len $.pci.device }}{{ end }}",
	"{{ range $k, $v := index .pci.device 1 }}{{ $k }}={{ $v }}\n{{ end }}",
	"{{ range $name, $_ := . }}{{ $name }}{{ range . }}{{ len . }}{{ end }}{{ end }}",
	"{{ range .pci.none }}a{{ else }}b{{ end }}", "{{ range 3 }}{{ . }}{{ end }}{{ range $i := 2 }}{{ $i }}{{ end }}{{ range -1 }}a{{ else }}b{{ end }}",
	"{{ range 5 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ . }}{{ end }}",
	"{{ range 2 }}{{ range 0 }}{{ else }}{{ break }}{{ end }}{{ . }}{{ end }}",
	"{{ $n := 0 }}{{ range .pci.device }}{{ $n = .class }}{{ end }}{{ $n }}", "{{ $n := 0 }}{{ range $n = 3 }}{{ end }}{{ $n }}",
	"{{ $n := 1 }}{{ if $n := 2 }}{{ $n }}{{ $n := 3 }}{{ end }}{{ $n }}",
	"{{ with index .pci.device 0 }}{{ .class }}{{ else }}none{{ end }}{{ with .pci.none }}a{{ else with 2 }}{{ . }}{{ end }}",
	"{{ (index .pci.device 0).vendor }}", `{{ index .pci.device 0 "missing" }}|{{ index . "pci" "device" 1 "class" }}|{{ len (index .pci "missing") }}`,
	`{{ and 1 "" .missing }}|{{ or 0 "b" .missing }}|{{ 1 | and 2 }}|{{ not .pci.none }}`,
	`{{ eq 1 2 1 }}{{ ne "a" "b" }}{{ lt 1 2 }}{{ le "b" "a" }}{{ gt 2 2 }}{{ ge 2 2 }}{{ eq true false }}`,
	`{{ printf "%s-%03d-%q" "a" 7 "b" }}{{ print 1 2 "a" "b" }}{{ println 1 }}{{ "x" | printf "%s%s" "y" }}{{ printf "%d" }}{{ print }}`,
	"{{ .usb.device }}", "{{ (index .pci.device 0).sriov_totalvfs }}", "{{ index .pci.device 2 }}", `{{ index .pci.device "a" }}`, "{{ .pci.device.class }}",
	`{{ eq 1 "1" }}`, "{{ lt true false }}", "{{ len 1 }}", "{{ len }}", "{{ 1 2 }}", "{{ 1 | 2 }}", `{{ range "a" }}{{ end }}`, "{{ range $a, $b := 2 }}{{ end }}",
	"{{ if }}", "{{ $missing }}", "{{ nosuch }}",
}

func TestTemplatesAgreeWithGo(t *testing.T) {
	for _, text := range builtins {
		got, err := runTemplate(text)
		want, wantErr := runGoTemplate(text)
		if (err == nil) != (wantErr == nil) || err == nil && got != want {
			t.Errorf("%s\ngot %q, %v\nwant %q, %v", text, got, err, want, wantErr)
		}
	}
}

func TestSprigFunctions(t *testing.T) {
	for action, want := range map[string]string{
		`"A b" | lower | replace " " "-"`: "a-b", `upper " a " | trim`: "A", `trimAll "-" "-a-"`: "a", `"0x10" | trimPrefix "0x" | trimSuffix "0"`: "1",
		`print (contains "b" "abc") (hasPrefix "b" "abc") (hasSuffix "c" "abc")`: "true false true",
		`print (trunc 2 "abc") (trunc -1 "abc") (trunc 9 "d") (trunc -9 "e")`:    "abcde",
		`regexReplaceAll "[^A-Za-z0-9]+" (first .system.dmiid).Value "_"`:        "Big_Box_2U_",
		`regexFind "[0-9]+" "gen12x"`:                                            "12",
		`"abc" | regexMatch "^b"`:                                                "false",
		`index .pci.device 0 "sriov_totalvfs" | default "0"`:                     "0",
		`ternary "a" "b" (empty .pci.none)`:                                      "a",
		`add 1 (last .pci.device).sriov_totalvfs "x" true`:                       "10",
		`print (sub 5 2) (mul 2 3) (div 7 2) (mod 7 2) (max 1 4) (min 1 4)`:      "3 6 3 1 4 1",
		`print (atoi "010") (int "010") (int "0x10") (add1 1)`:                   "10 8 16 2",
		`splitList "." "6.10.3" | join "_"`:                                      "6_10_3",
		`list "a" 2 | has 2 | toString | len`:                                    "4",
	} {
		if got, err := runTemplate("{{ " + action + " }}"); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", action, got, err, want)
		}
	}
}

func TestWhatATemplateCannotDoIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a=1\n{{ if false }}{{ sha256sum 1 }}{{ end }}": `line 2: muster has no function "sha256sum"`,
		"{{ print lowr }}": `did you mean "lower"?`,
		"\n\n{{ end }}":    "line 3: unexpected {{end}}",
		`{{ define "a" }}{{ template "a" }}{{ end }}`: "no define",
		`{{ template "" }}`:                           "muster has no {{template",
		"{{ 1.0 }}":                                   "only whole numbers",
		`{{ regexFind (print "a") "a" }}`:             "its pattern in quotes",
		`{{ regexFind "(" "a" }}`:                     "missing closing )",
		"{{ 1 | trunc }}":                             "trunc takes 2 arguments, and has 1",
		"{{ div 1 0 }}":                               "div: division by zero",
		"{{ lower 1 }}":                               "expected text, found 1",
		"{{ .pci.device }}":                           "a list cannot be printed",
		"{{ (first .pci.device).clss }}":              `there is no .clss in an element with ["class" "vendor"]`,
	} {
		if _, err := runTemplate(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestNoTemplateRunsWithoutBound(t *testing.T) {
	const long = `{{ $s := printf "%9999d" 1 }}`
	for _, text := range []string{
		"{{ range 9223372036854775807 }}{{ end }}",
		"{{ range 999 }}{{ range 999 }}{{ range 999 }}a{{ end }}{{ end }}{{ end }}",
		`{{ $s := "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`,
		long + "{{ range 999 }}{{ $s }}{{ end }}",
		long + `{{ replace "" $s $s }}`,
		long + `{{ splitList "" $s | join $s }}`,
		long + `{{ regexReplaceAll " " $s $s }}`,
		long + `{{ regexMatch "( ?){999}x" $s }}`,
		`{{ printf "%999999[1]d%999999[1]d%999999[1]d" 1 }}`,
		`{{ printf "%*d%*d" 999999 1 999999 1 }}`,
	} {
		if output, err := runTemplate(text); !errors.Is(err, errTooLong) || len(output) > 2<<20 {
			t.Errorf("%s: got %d bytes and %v", text, len(output), err)
		}
	}
}

func TestWhichKeysATemplateMayGive(t *testing.T) {
	for _, tc := range []struct{ text, may, mayNot string }{
		{"count={{ len . }}", "count", "counts"},
		{"{{ range . }}\n  gpu.{{ . }}=true\n{{ end }}", "gpu.a", "nic.a"},
		{"{{ $n := 1 }}{{ if $n }}a={{ else }}b{{ end }}{{ $n }}=1", "b1", "ab"},
		{"a={{ nosuch }}", "a", "b"},
		{"a=1\n{{ . }}=1", "anything", ""},
		{"a={{ if }}", "anything", ""},
	} {
		parsed, _ := ParseTemplate(tc.text)
		if !parsed.mayGive(tc.may) || tc.mayNot != "" && parsed.mayGive(tc.mayNot) {
			t.Errorf("%q: its lines start with %q", tc.text, parsed.starts)
		}
	}
}

// FuzzTemplate checks that whatever muster gives, Go gives too.
func FuzzTemplate(f *testing.F) {
	for _, text := range builtins {
		f.Add(text)
	}
	f.Add(`{{ splitList "." "a.b" | first | trunc 1 | regexFind "a" | default (div 1 (add 1 2)) | list | join "," | replace "a" "b" }}=1`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := runTemplate(text)
		if err != nil {
			return
		}
		want, err := runGoTemplate(text)
		if err != nil && strings.Contains(err.Error(), "not defined") {
			return // a function of Sprig's
		}
		if err != nil || got != want {
			t.Errorf("got %q; want %q, %v", got, want, err)
		}
	})
}
