// Package features reads the facts that other programs write down: feature
// files and Mesos attributes.
package features

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/reserved"
	"github.com/muster/muster/internal/model/suggest"
	"github.com/muster/muster/internal/parse/textfile"
	"github.com/muster/muster/pkg/plan"
)

const (
	maxFeatureFile = 64 << 10
	// These are for the directory, and are more than a Node has room for.
	maxFeatureDir = 256 << 10
	maxFiles      = 1000
	maxEntries    = 5000
	// A stray binary would otherwise fill the log.
	maxNotes = 20
	// One is left inside a file that was made by joining others.
	byteOrderMark = "\uFEFF"
)

var errFeatureDirFull = fmt.Errorf("with the files before it, %w of 256 KiB or 5,000 entries", textfile.ErrTooLarge)

var directives = []string{"+expiry-time", "+no-feature", "+no-label"}

// Read reads a directory of node-feature-discovery's feature files. It
// returns a source for the directory and one for each file.
func Read(files fs.FS, dir string, now time.Time) facts.Set {
	entries, err := fs.ReadDir(files, dir)
	if err != nil {
		return facts.Set{facts.Feature: facts.Unread(facts.Feature, err)}
	}
	if len(entries) > maxFiles {
		return facts.Set{facts.Feature: facts.Unread(facts.Feature, fmt.Errorf("read %s: it has more than the limit of %d files", dir, maxFiles))}
	}
	set, size, count := facts.Set{facts.Feature: {Name: facts.Feature}}, 0, 0
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name, path := facts.Feature+"/"+escaped(entry.Name()), filepath.Join(dir, entry.Name())
		text, err := textfile.Read(files, path, maxFeatureFile)
		if errors.Is(err, textfile.ErrDirectory) {
			continue
		}
		source := parseFeatures(escaped(entry.Name()), text, now)
		size, count = size+len(text), count+max(len(source.Facts), len(source.Labels))
		if size > maxFeatureDir || count > maxEntries {
			err = fmt.Errorf("read %s: %w", path, errFeatureDirFull)
		}
		if err != nil {
			source = facts.Unread(name, err)
		}
		set[name] = source
	}
	return set
}

// escaped makes a file's name one that JSON can carry. The ownership record
// says by this name which file's labels to hold.
func escaped(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}

func parseFeatures(name string, text []byte, now time.Time) facts.Source {
	s := facts.Source{Name: facts.Feature + "/" + name, Facts: map[string]facts.Fact{}, Labels: map[string]facts.Fact{}, Version: facts.VersionOf(text)}
	var (
		expiry             *time.Time
		noLabel, noFeature bool
	)
	for i, line := range strings.Split(newlines.Replace(validText(string(text))), "\n") {
		where := fmt.Sprintf("%s:%d", name, i+1)
		line = strings.TrimSpace(strings.TrimPrefix(line, byteOrderMark))
		if comment, ok := strings.CutPrefix(line, "#"); ok {
			directive, value, _ := strings.Cut(comment, "=")
			switch directive = strings.ToLower(strings.TrimSpace(directive)); directive {
			case "+no-label":
				noLabel = true
			case "+no-feature":
				noFeature = true
			case "+expiry-time":
				if t, err := time.Parse(time.RFC3339, strings.TrimSpace(value)); err == nil {
					expiry = &t
				} else {
					s.Notes = append(s.Notes, fmt.Sprintf("%s: expiry-time %.80q is ignored; write it like 2030-01-31T12:00:00Z", where, value))
				}
			default:
				if strings.HasPrefix(directive, "+") {
					s.Notes = append(s.Notes, fmt.Sprintf("%s: unknown directive %.80q is ignored; %s", where, directive, suggest.Hint(directive, directives)))
				}
			}
			continue
		}
		if line == "" || expiry != nil && !expiry.After(now) {
			continue
		}
		if expiry != nil && (s.Expires.IsZero() || expiry.Before(s.Expires)) {
			s.Expires = *expiry
		}
		if err := addFeature(&s, line, where, noLabel, noFeature); errors.Is(err, reserved.ErrKey) {
			return facts.Unread(s.Name, fmt.Errorf("%s: %.80q: %w", where, line, err))
		} else if err != nil {
			s.Notes = append(s.Notes, fmt.Sprintf("%s: %.80q is left out: %v", where, line, err))
		}
		noLabel, noFeature = false, false
	}
	if more := len(s.Notes) - maxNotes; more > 0 {
		s.Notes = append(slices.Clone(s.Notes[:maxNotes]), fmt.Sprintf("%s: %d more lines are ignored", name, more))
	}
	return s
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func addFeature(s *facts.Source, line, where string, noLabel, noFeature bool) error {
	key, value, hasValue := strings.Cut(line, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if !hasValue {
		value = "true"
	}
	label := key
	if !strings.Contains(key, "/") {
		label = facts.LabelPrefix + key
	}
	if err := (plan.Key{Kind: plan.Label, Name: label}).Validate(""); err != nil {
		return err
	}
	if err := reserved.Check(plan.Key{Kind: plan.Label, Name: label}); err != nil && !noLabel {
		return err
	}
	// Whoever can drop a file here must not be able to claim a role or a zone.
	domain, _, _ := strings.Cut(label, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	if !noLabel && under("kubernetes.io") && !under("feature.node.kubernetes.io") && !under("profile.node.kubernetes.io") {
		return fmt.Errorf("a feature file cannot set labels under %s", domain)
	}

	fact := facts.Fact{Value: value, Where: where}
	if noFeature {
		delete(s.Facts, "feature-"+key)
	} else {
		s.Facts["feature-"+key] = fact
	}
	// As in node-feature-discovery, a name with its prefix wins over the same without.
	full, inFull := s.Facts["feature-"+label]
	switch {
	case key != label && inFull && full == s.Labels[label]:
	case noLabel:
		delete(s.Labels, label)
	default:
		s.Labels[label] = fact
	}
	return nil
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
