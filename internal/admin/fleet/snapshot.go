package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/cluster/report"
)

// snapshotVersion changes if a reader of the last one could be misled.
const snapshotVersion = 1

// A Host is all that the cluster knows of one machine.
type Host struct {
	Node    *corev1.Node     `json:"node"`
	Reports []*report.Stored `json:"reports"`
}

// A Snapshot is hosts as they were at one time. They come one by one, so that a
// fleet need not fit in memory.
type Snapshot struct {
	Taken time.Time
	Hosts iter.Seq2[Host, error]
}

// TakeSnapshot reads the reports in an install's namespace. The Nodes that
// selector picks are read as the hosts are asked for.
func TakeSnapshot(ctx context.Context, client *kube.Client, namespace, selector string) (Snapshot, error) {
	reports, err := ReadReports(ctx, client, namespace, nil)
	return Snapshot{time.Now(), func(yield func(Host, error) bool) {
		errStopped := errors.New("no more hosts are wanted")
		err := eachNode(ctx, client, selector, func(node *corev1.Node) error {
			if !yield(Host{node, reports.Of(node)}, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(Host{}, err)
		}
	}}, err
}

// Each calls visit with every host, on all processors at once.
func (s Snapshot) Each(visit func(Host)) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for host, err := range s.Hosts {
		group.Go(func() error {
			if err == nil {
				visit(host)
			}
			return err
		})
	}
	return group.Wait()
}

// Matching returns the hosts whose Nodes a selector picks.
func (s Snapshot) Matching(selector labels.Selector) Snapshot {
	return Snapshot{s.Taken, func(yield func(Host, error) bool) {
		for host, err := range s.Hosts {
			if (err != nil || selector.Matches(labels.Set(host.Node.Labels))) && !yield(host, err) {
				return
			}
		}
	}}
}

// Write stores the fleet as one JSON object, with a line for each host.
func (s Snapshot) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"snapshotVersion":%d,"taken":%q,"hosts":[`+"\n", snapshotVersion, s.Taken.UTC().Format(time.RFC3339))
	encoder, separator := json.NewEncoder(out), ""
	for host, err := range s.Hosts {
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

// ReadSnapshot reads what [Snapshot.Write] wrote, as far as the first host.
func ReadSnapshot(r io.Reader) (Snapshot, error) {
	decoder := json.NewDecoder(r)
	var (
		snapshot Snapshot
		version  int
	)
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return snapshot, errNotSnapshot
	}
	for decoder.More() {
		field, err := decoder.Token()
		switch field {
		case "snapshotVersion":
			err = decoder.Decode(&version)
		case "taken":
			err = decoder.Decode(&snapshot.Taken)
		case "hosts":
			if version > snapshotVersion {
				return snapshot, fmt.Errorf("it has version %d, from a newer muster", version)
			}
			if token, _ := decoder.Token(); token != json.Delim('[') || version == 0 || snapshot.Taken.IsZero() {
				return snapshot, errNotSnapshot
			}
			snapshot.Hosts = readHosts(decoder)
			return snapshot, nil
		default:
			err = errors.Join(err, decoder.Decode(new(json.RawMessage)))
		}
		if err != nil {
			return snapshot, fmt.Errorf("%w: %w", errNotSnapshot, err)
		}
	}
	return snapshot, errNotSnapshot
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
