package configfile

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

const (
	minDuration = 10 * time.Millisecond
	// maxCheckName leaves room for "check-" in a selector key.
	maxCheckName = 57
)

func validName(name string) bool {
	return len(content.IsDNS1123Label(name)) == 0 && len(name) <= maxCheckName
}

// ValidateName reports why name cannot name a check or an instance.
func ValidateName(name string) error {
	if !validName(name) {
		return fmt.Errorf("%q is not a name of lower-case letters, digits and '-', %d at most", name, maxCheckName)
	}
	return nil
}

func (l *loader) needs(name string, s scalar, otherName string, other scalar) {
	if s.given() && !other.given() {
		l.failf(s.line, "%s has no effect without %s", name, otherName)
	}
}

func (l *loader) boolean(s scalar) bool {
	switch strings.ToLower(s.value) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		if s.given() {
			l.failf(s.line, "%q is not true or false", s.value)
		}
	}
	return false
}

func (l *loader) count(s scalar, otherwise int) int {
	if !s.given() {
		return otherwise
	}
	n, err := strconv.Atoi(s.value)
	if err != nil || n < 1 {
		l.failf(s.line, "%q is not a whole number of 1 or more", s.value)
	}
	return n
}

func (l *loader) duration(s scalar, otherwise time.Duration) time.Duration {
	if !s.given() {
		return otherwise
	}
	d, err := time.ParseDuration(s.value)
	if err != nil || d < minDuration {
		l.failf(s.line, "%q is not a duration of %v or more, such as 10s or 5m", s.value, minDuration)
	}
	return d
}

func (l *loader) percent(s scalar) (percent float64, isPercent bool) {
	number, isPercent := strings.CutSuffix(s.value, "%")
	if !isPercent {
		return 0, false
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if valid := err == nil && percent > 0 && percent <= 100; !valid {
		l.failf(s.line, "%q is not a percentage above 0 and at most 100", s.value)
	}
	return percent, true
}

func (l *loader) globs(list []scalar) []string {
	for _, s := range list {
		if err := validGlob(s.value); err != nil {
			l.failf(s.line, "%w", err)
		}
	}
	return valuesOf(list)
}

func validGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil || glob == "" || strings.ContainsAny(glob, ", ") {
		return fmt.Errorf("%q is not one name or glob", glob)
	}
	return nil
}
