// Package configfile turns flags and YAML files into one validated Config.
package configfile

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/internal/parse/textfile"
	"github.com/muster/muster/internal/parse/yamlfile"
)

const (
	maxFileSize = 1 << 20
	// maxProblems is where a list of errors or warnings stops being of use.
	maxProblems = 200
)

var errConfigTooLarge = errors.New("the config, its includes and its NodeFeatureRules are together larger than the limit of 1 MiB")

// Load returns the Config, or every error in it. files takes the paths that the
// flags and the config give, as they are.
func Load(files fs.FS, flags config.Flags) (*config.Config, error) {
	l := &loader{files: files, flags: flags, items: map[string]int{}, config: &config.Config{Version: facts.VersionOf(nil)}}
	if flags.Config != "" {
		if text, err := l.readPart(flags.Config); err != nil {
			l.fail(err)
		} else {
			l.loadFile(flags.Config, text)
		}
	}
	return l.finish()
}

// WithFlags returns what Load would give for an agent with these flags and c's
// file. c must have been loaded with no flag that sets a key.
func WithFlags(c *config.Config, flags config.Flags) (*config.Config, error) {
	with := *c
	with.Rules, with.TakeOver, with.Warnings = slices.Clip(c.Rules), slices.Clip(c.TakeOver), nil
	l := &loader{files: embed.FS{}, flags: flags, config: &with} // the flags of another machine name no file on this one
	return l.finish()
}

// A loader builds a Config, and goes on past errors to find them all.
type loader struct {
	files    fs.FS
	flags    config.Flags
	config   *config.Config
	problems []problem
	budgets  map[string]*config.Budget
	// checksMissing is set if a file that may define checks did not load.
	checksMissing bool
	// undecoded is set if a file could not be decoded. Any other error may then
	// be about what it would have said.
	undecoded bool

	// paths has the config file, those that it includes and those of
	// NodeFeatureRules, which share their limits.
	paths  []string
	size   int
	values yamlfile.Budget
	items  map[string]int
}

// A problem has no line if it is about the flags, or the config as a whole.
type problem struct {
	line config.Line
	err  error
}

// finish adds the flags to what the files said.
func (l *loader) finish() (*config.Config, error) {
	l.loadFlags()
	l.checkSize()
	if len(l.problems) == 0 {
		l.config.Inventory.LabelColumns = l.config.LabelColumns()
		return l.config, nil
	}
	sorting.Sort(l.problems, func(a, b problem) int {
		return cmp.Or(l.rank(a.line.File)-l.rank(b.line.File), a.line.Number-b.line.Number)
	})
	var errs []error
	for _, p := range l.problems[:min(len(l.problems), maxProblems)] {
		errs = append(errs, p.err)
	}
	if len(l.problems) > maxProblems {
		errs = append(errs, fmt.Errorf("these are the first %d errors, and there are more", maxProblems))
	}
	return nil, errors.Join(errs...)
}

// rank puts the files in the order in which they were read, and the flags after them.
func (l *loader) rank(file string) int {
	if file == "" {
		return len(l.paths)
	}
	return slices.Index(l.paths, file)
}

func (l *loader) fail(err error) { l.problems = append(l.problems, problem{err: err}) }

func (l *loader) failf(line config.Line, format string, args ...any) {
	if len(l.problems) <= maxProblems {
		l.problems = append(l.problems, problem{line, fmt.Errorf("%s:%d: %w", line.File, line.Number, fmt.Errorf(format, args...))})
	}
}

// warnf notes what is legal, and may not be meant.
func (l *loader) warnf(line config.Line, format string, args ...any) {
	l.warn(fmt.Sprintf("%s:%d: %s", line.File, line.Number, fmt.Sprintf(format, args...)))
}

// otherLine names a line for an error that is about the line here.
func otherLine(line, here config.Line) string {
	if line.File != here.File {
		return line.String()
	}
	return fmt.Sprintf("line %d", line.Number)
}

func (l *loader) warn(text string) {
	if len(l.config.Warnings) < maxProblems && !slices.Contains(l.config.Warnings, text) {
		l.config.Warnings = append(l.config.Warnings, text)
	}
}

// pathOf returns the path that s names. A relative one starts at s's own file.
func (l *loader) pathOf(s scalar) string {
	if s.value == "" || filepath.IsAbs(s.value) {
		return s.value
	}
	return filepath.Join(filepath.Dir(s.line.File), s.value)
}

// readPart reads the config file, an included one, or one of NodeFeatureRules. They
// share one limit, so that splitting a config cannot raise the memory that it takes.
func (l *loader) readPart(path string) ([]byte, error) {
	if l.size > maxFileSize {
		return nil, errConfigTooLarge
	}
	text, err := l.read(path)
	if l.size += len(text); l.size > maxFileSize && len(l.paths) > 0 {
		return nil, errConfigTooLarge
	}
	return text, err
}

// read returns a file's text, and makes it a part of the config's version.
func (l *loader) read(path string) ([]byte, error) {
	files, name := l.files, path
	if builtIn, ok := l.builtIn(filepath.Dir(path)); ok {
		files, name = builtIn, filepath.Base(path)
	}
	text, err := textfile.Read(files, name, maxFileSize)
	l.addToVersion(text)
	return text, err
}

func (l *loader) addToVersion(text []byte) {
	l.config.Version = facts.VersionOf(append(l.config.Version.Digest[:], text...))
}

// shippedDir is where the image and the packages have the shipped checks.
const shippedDir = "/usr/share/muster/checks"

// builtIn returns the binary's own copy of dir, if dir is shippedDir and is not
// installed. That lets a laptop validate and preview a config that includes them.
func (l *loader) builtIn(dir string) (fs.FS, bool) {
	if filepath.Clean(dir) != shippedDir {
		return nil, false
	}
	if _, err := fs.Stat(l.files, shippedDir); !errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	files, err := fs.Sub(muster.Checks, "checks")
	return files, err == nil
}
