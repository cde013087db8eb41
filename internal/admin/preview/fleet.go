package preview

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/cluster/report"
)

// snapshotVersion changes if a reader of the last one could be misled.
const snapshotVersion = 1

// A Host is all that the cluster knows of one machine.
type Host struct {
	Node    *corev1.Node     `json:"node"`
	Reports []*report.Stored `json:"reports"`
}

// A Fleet is hosts as they were at one time. They come one by one, so that a
// snapshot need not fit in memory.
type Fleet struct {
	Taken time.Time
	Hosts iter.Seq2[Host, error]
}

// Matching returns the hosts whose Nodes a selector picks.
func (f Fleet) Matching(selector labels.Selector) Fleet {
	return Fleet{f.Taken, func(yield func(Host, error) bool) {
		for host, err := range f.Hosts {
			if (err != nil || selector.Matches(labels.Set(host.Node.Labels))) && !yield(host, err) {
				return
			}
		}
	}}
}

// Write stores the fleet as one JSON object, with a line for each host.
func (f Fleet) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"snapshotVersion":%d,"taken":%q,"hosts":[`+"\n", snapshotVersion, f.Taken.UTC().Format(time.RFC3339))
	encoder, separator := json.NewEncoder(out), ""
	for host, err := range f.Hosts {
		if err != nil {
			return err
		}
		fmt.Fprint(out, separator)
		if err := encoder.Encode(host); err != nil {
			return fmt.Errorf("write the snapshot: %w", err)
		}
		separator = ","
	}
	fmt.Fprintln(out, "]}")
	return out.Flush()
}

var errNotSnapshot = errors.New("it is not what `muster snapshot` writes, which has snapshotVersion and taken before hosts")

// Read reads what [Fleet.Write] wrote, as far as the first host.
func Read(r io.Reader) (Fleet, error) {
	decoder := json.NewDecoder(r)
	var (
		fleet   Fleet
		version int
	)
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return fleet, errNotSnapshot
	}
	for decoder.More() {
		field, err := decoder.Token()
		switch field {
		case "snapshotVersion":
			err = decoder.Decode(&version)
		case "taken":
			err = decoder.Decode(&fleet.Taken)
		case "hosts":
			if version > snapshotVersion {
				return fleet, fmt.Errorf("it has version %d, from a newer muster", version)
			}
			if token, _ := decoder.Token(); token != json.Delim('[') || version == 0 || fleet.Taken.IsZero() {
				return fleet, errNotSnapshot
			}
			fleet.Hosts = readHosts(decoder)
			return fleet, nil
		default:
			err = errors.Join(err, decoder.Decode(new(json.RawMessage)))
		}
		if err != nil {
			return fleet, fmt.Errorf("%w: %w", errNotSnapshot, err)
		}
	}
	return fleet, errNotSnapshot
}

func readHosts(decoder *json.Decoder) iter.Seq2[Host, error] {
	return func(yield func(Host, error) bool) {
		for number := 1; decoder.More(); number++ {
			var host Host
			err := decoder.Decode(&host)
			if err == nil && host.Node == nil {
				err = errors.New("it has no node")
			}
			if err != nil {
				yield(host, fmt.Errorf("host %d: %w", number, err))
				return
			}
			if !yield(host, nil) {
				return
			}
		}
		if token, _ := decoder.Token(); token != json.Delim(']') {
			yield(Host{}, errors.New("it is cut short"))
		}
	}
}
