package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/model/probe"
)

// maxBufferSize bounds the lines that a monitor keeps, and joins for each match.
const maxBufferSize = 1000

func (m *monitor) logCheck(rule npdRule, source probe.Source, selection probe.Selection) (config.Check, error) {
	log := probe.Log{Source: source, Selection: selection, Pattern: rule.Pattern, Suffix: rule.PatternGeneratedMessageSuffix, Count: 1}
	if rule.Pattern == "" {
		return config.Check{}, errors.New("it needs a pattern")
	}
	if _, err := log.Compile(); err != nil {
		return config.Check{}, fmt.Errorf("pattern: %w", explainPattern(err))
	}
	c, err := rule.check(check.Spec{Probe: log}, m.Conditions)
	c.Until.Reboot = !rule.temporary()
	return c, err
}

func (m *monitor) source(plugin string) (probe.Source, error) {
	path := filepath.Clean(m.LogPath)
	switch {
	case plugin == "kmsg": // whatever logPath says
		return probe.Source{Kind: probe.KernelLog}, nil
	case plugin == "journald" && (m.LogPath == "" || path == "/var/log/journal" || path == "/run/log/journal"):
		// The system's journal is in either or both, depending on the host.
		return probe.Source{Kind: probe.Journal}, nil
	case !filepath.IsAbs(path):
		return probe.Source{}, fmt.Errorf("logPath needs the full path on the host, starting with /; found %q", m.LogPath)
	case plugin == "journald":
		return probe.Source{Kind: probe.Journal, Path: path}, nil
	}
	format := &probe.Format{Timestamp: m.PluginConfig.Timestamp, Message: m.PluginConfig.Message, Layout: m.PluginConfig.TimestampFormat, Skip: m.SkipList}
	if format.Timestamp == "" || format.Message == "" || format.Layout == "" {
		return probe.Source{}, errors.New("pluginConfig needs timestamp, timestampFormat and message")
	}
	for _, pattern := range []string{format.Timestamp, format.Message} {
		if _, err := regexp.Compile(pattern); err != nil {
			return probe.Source{}, fmt.Errorf("pluginConfig: %w", explainPattern(err))
		}
	}
	return probe.Source{Kind: probe.LogFile, Path: path, Format: format}, nil
}

func (m *monitor) selection(plugin string) (probe.Selection, error) {
	lookback, lookbackErr := time.ParseDuration(cmp.Or(m.Lookback, "0"))
	delay, delayErr := time.ParseDuration(cmp.Or(m.Delay, "0"))
	s := probe.Selection{Buffer: cmp.Or(m.BufferSize, 10), Lookback: lookback, Delay: delay}
	if plugin == "journald" {
		s.Identifier = m.PluginConfig.Source
	}
	switch {
	case lookbackErr != nil || delayErr != nil || min(lookback, delay) < 0:
		return s, errors.New("lookback and delay must be durations, such as 5m")
	case s.Buffer < 1 || s.Buffer > maxBufferSize:
		return s, fmt.Errorf("bufferSize is %d, and must be from 1 to %d", s.Buffer, maxBufferSize)
	case plugin == "journald" && s.Identifier == "":
		return s, errors.New("pluginConfig needs source, the SYSLOG_IDENTIFIER to read")
	}
	return s, nil
}
