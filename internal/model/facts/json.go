package facts

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// sourceJSON is a Source in a report. Reports are small and are decoded by the
// thousand, so nothing is said twice.
type sourceJSON struct {
	Facts []factsJSON `json:"facts,omitempty"`
	// Derived is set if the facts that follow from the features were left out.
	Derived     bool                    `json:"derived,omitempty"`
	Labels      []factsJSON             `json:"labels,omitempty"`
	Features    map[string]elementsJSON `json:"features,omitempty"`
	Columns     []string                `json:"columns,omitempty"`
	Err         string                  `json:"error,omitempty"`
	NoRow       bool                    `json:"noRow,omitempty"`
	Invalid     bool                    `json:"invalid,omitempty"`
	Skipped     bool                    `json:"skipped,omitempty"`
	Unavailable string                  `json:"unavailable,omitempty"`
	Partial     bool                    `json:"partial,omitempty"`
	Absent      []string                `json:"absent,omitempty"`
	Doubts      map[string]string       `json:"doubts,omitempty"`
	Notes       []string                `json:"notes,omitempty"`
	Expires     time.Time               `json:"expires,omitzero"`
	Digest      string                  `json:"digest,omitempty"`
}

// factsJSON holds the facts that are alike but for their names and values.
type factsJSON struct {
	Hidden bool   `json:"hidden,omitempty"`
	Where  string `json:"where,omitempty"`
	Values packed `json:"values"`
}

type elementsJSON struct {
	Flags      packed `json:"flags,omitempty"`
	Attributes packed `json:"attributes,omitempty"`
	// Kinds are the instances that differ, and Order has each instance's index among them.
	Kinds []packed `json:"kinds,omitempty"`
	Order string   `json:"order,omitempty"`
}

// MarshalJSON gives the same bytes for sets that are [Set.Equal].
func (s Set) MarshalJSON() ([]byte, error) {
	all := make(map[string]sourceJSON, len(s))
	for name, source := range s {
		all[name] = encodeSource(source)
	}
	return json.Marshal(all)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *Set) UnmarshalJSON(data []byte) error {
	var all map[string]sourceJSON
	if err := json.Unmarshal(data, &all); err != nil {
		return err
	}
	set := make(Set, len(all))
	for name, encoded := range all {
		source, err := encoded.decode(name)
		if err != nil {
			return fmt.Errorf("source %q: %w", name, err)
		}
		set[name] = source
	}
	*s = set
	return nil
}

func encodeSource(s Source) sourceJSON {
	facts, derived := withoutDerived(s)
	out := sourceJSON{
		Facts: encodeFacts(facts), Derived: derived, Labels: encodeFacts(s.Labels), Features: map[string]elementsJSON{}, Columns: s.Columns,
		Invalid: s.Invalid, Skipped: s.Skipped, Partial: s.Partial, Absent: s.Absent, Doubts: s.Doubts, Notes: s.Notes,
		Unavailable: s.Unavailable, Expires: s.Expires.UTC(),
	}
	for name, e := range s.Features {
		out.Features[name] = encodeElements(e)
	}
	if s.Err != nil {
		out.Err, out.NoRow = s.Err.Error(), errors.Is(s.Err, ErrNoRow)
	}
	if s.Version.Hash() != "" {
		out.Digest = hex.EncodeToString(s.Version.Digest[:])
	}
	return out
}

func (in sourceJSON) decode(name string) (Source, error) {
	s := Source{
		Name: name, Labels: decodeFacts(nil, in.Labels), Columns: in.Columns,
		Invalid: in.Invalid, Skipped: in.Skipped, Partial: in.Partial, Absent: in.Absent, Doubts: in.Doubts, Notes: in.Notes,
		Unavailable: in.Unavailable, Expires: in.Expires,
	}
	if in.Err != "" {
		s.Err = reportedError{in.Err, in.NoRow}
	}
	digest, err := hex.DecodeString(in.Digest)
	if err != nil {
		return Source{}, fmt.Errorf("digest: %w", err)
	}
	copy(s.Version.Digest[:], digest)
	if len(in.Features) > 0 {
		s.Features = make(map[string]Elements, len(in.Features))
	}
	for feature, encoded := range in.Features {
		if s.Features[feature], err = encoded.decode(); err != nil {
			return Source{}, fmt.Errorf("feature %q: %w", feature, err)
		}
	}
	if in.Derived {
		s.Facts = derivedFacts(s)
	}
	s.Facts = decodeFacts(s.Facts, in.Facts)
	return s, nil
}

// derivedFacts returns the facts that follow from a source's features.
func derivedFacts(s Source) map[string]Fact {
	size := 0
	for _, e := range s.Features {
		size += len(e.Flags) + len(e.Instances)
	}
	f := Found{Facts: make(map[string]Fact, size), Features: s.Features}
	switch from := declared().byName[s.Name]; {
	case len(s.Features) == 0:
	case s.Name == KernelConfig:
		maps.Copy(f.Facts, s.ListOptions(Demand{All: true}).Facts)
	case from != nil && from.derive != nil:
		from.derive(f)
	}
	return f.Facts
}

// withoutDerived returns a source's other facts, if it has all the derived ones.
func withoutDerived(s Source) (rest map[string]Fact, ok bool) {
	derived := derivedFacts(s)
	rest = maps.Clone(s.Facts)
	for name, want := range derived {
		if fact, found, _ := s.lookup(name); !found || fact != want {
			return s.Facts, false
		}
		delete(rest, name)
	}
	return rest, len(derived) > 0
}

// A reportedError is an error that another process met.
type reportedError struct {
	text  string
	noRow bool
}

func (e reportedError) Error() string { return e.text }

func (e reportedError) Is(target error) bool { return e.noRow && target == ErrNoRow }

func encodeFacts(all map[string]Fact) []factsJSON {
	var kinds []Fact
	values := map[Fact]map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		kind := Fact{Hidden: all[name].Hidden, Where: all[name].Where}
		if values[kind] == nil {
			kinds, values[kind] = append(kinds, kind), map[string]string{}
		}
		values[kind][name] = all[name].Value
	}
	groups := make([]factsJSON, len(kinds))
	for i, kind := range kinds {
		groups[i] = factsJSON{Hidden: kind.Hidden, Where: kind.Where, Values: pack(values[kind])}
	}
	return groups
}

// decodeFacts adds facts to all, which may be nil.
func decodeFacts(all map[string]Fact, groups []factsJSON) map[string]Fact {
	for _, group := range groups {
		if all == nil {
			all = make(map[string]Fact, group.Values.len())
		}
		for name, value := range group.Values.all() {
			all[name] = Fact{Value: value, Where: group.Where, Hidden: group.Hidden}
		}
	}
	return all
}

func encodeElements(e Elements) elementsJSON {
	flags := make(map[string]string, len(e.Flags))
	for name, set := range e.Flags {
		flags[name] = strconv.FormatBool(set)
	}
	out := elementsJSON{Flags: pack(flags), Attributes: pack(e.Attributes)}
	index := map[packed]int{}
	order := make([]string, len(e.Instances))
	for i, instance := range e.Instances {
		kind := pack(instance)
		if _, seen := index[kind]; !seen {
			index[kind] = len(out.Kinds)
			out.Kinds = append(out.Kinds, kind)
		}
		order[i] = strconv.Itoa(index[kind])
	}
	out.Order = strings.Join(order, " ")
	return out
}

func (in elementsJSON) decode() (Elements, error) {
	e := Elements{Attributes: in.Attributes.unpack()}
	if in.Flags != "" {
		e.Flags = make(map[string]bool, in.Flags.len())
		for name, value := range in.Flags.all() {
			e.Flags[name] = value == "true"
		}
	}
	kinds := make([]map[string]string, len(in.Kinds))
	for i, kind := range in.Kinds {
		kinds[i] = kind.unpack()
	}
	for number := range strings.FieldsSeq(in.Order) {
		i, err := strconv.Atoi(number)
		if err != nil || i < 0 || i >= len(kinds) {
			return Elements{}, fmt.Errorf("there is no kind of instance %.20q", number)
		}
		e.Instances = append(e.Instances, kinds[i])
	}
	return e, nil
}
