package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/cluster/report"
)

// snapshotVersion changes if a reader of the last one could be misled.
const snapshotVersion = 1

// A Host is all that the cluster knows of one machine.
type Host struct {
	Node    *corev1.Node     `json:"node"`
	Reports []*report.Stored `json:"reports"`
	// Slots is nil if they are not known.
	Slots []budget.Slot `json:"slots,omitzero"`
}

// A Snapshot is hosts as they were at one time.
type Snapshot struct {
	Taken time.Time
	// Hosts visits them one by one, so that a fleet need not fit in memory.
	Hosts func(visit func(Host)) error
	// Unread is why reports, slots or some of the named Nodes are missing.
	Unread error
}

// TakeSnapshot reads the reports and slots in an install's namespace, unless that is
// empty. Nodes that are not picked by name are read as the hosts are asked for.
func TakeSnapshot(ctx context.Context, client *kube.Client, namespace string, picked Selection) (Snapshot, error) {
	var (
		named                            []*corev1.Node
		reports                          Reports
		slots                            map[string][]budget.Slot
		unresolved, reportsErr, slotsErr error
		reading                          sync.WaitGroup
	)
	if len(picked.Names) > 0 {
		if named, unresolved = Select(ctx, client, picked); len(named) == 0 {
			return Snapshot{}, unresolved
		}
	}
	if namespace != "" {
		reading.Go(func() { reports, reportsErr = ReadReports(ctx, client, namespace, named) })
		reading.Go(func() { slots, slotsErr = slotsByNode(ctx, client, namespace, named) })
		reading.Wait()
	}
	hostOf := func(node *corev1.Node) Host {
		host := Host{Node: node, Reports: reports.Of(node)}
		if slotsErr == nil {
			host.Slots = []budget.Slot{}
		}
		for _, slot := range slots[node.Name] {
			if slot.Budget != "" {
				host.Slots = append(host.Slots, slot)
			}
		}
		return host
	}
	hosts := func(visit func(Host)) error {
		if named == nil {
			return eachNode(ctx, client, picked.Selector, func(node *corev1.Node) { visit(hostOf(node)) })
		}
		for _, node := range named {
			visit(hostOf(node))
		}
		return nil
	}
	return Snapshot{time.Now(), hosts, errors.Join(unresolved, cmp.Or(slotsErr, reportsErr))}, nil
}

// Each calls visit with every host, on all processors at once.
func (s Snapshot) Each(visit func(Host)) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	err := s.Hosts(func(host Host) {
		group.Go(func() error {
			visit(host)
			return nil
		})
	})
	return cmp.Or(err, group.Wait())
}

// Matching returns the picked hosts of a snapshot that was read from a file.
func (s Snapshot) Matching(picked Selection) (Snapshot, error) {
	selector, err := labels.Parse(picked.Selector)
	all := s.Hosts
	s.Hosts = func(visit func(Host)) error {
		missing := slices.Clone(picked.Names)
		err := all(func(host Host) {
			names := func(name string) bool { return isNamed(host.Node, name) }
			missing = slices.DeleteFunc(missing, names)
			if selector.Matches(labels.Set(host.Node.Labels)) && (len(picked.Names) == 0 || slices.ContainsFunc(picked.Names, names)) {
				visit(host)
			}
		})
		if err == nil && len(missing) > 0 {
			return fmt.Errorf("no Node has the name or hostname label %q", missing[0])
		}
		return err
	}
	return s, err
}

func isNamed(node *corev1.Node, name string) bool {
	name = strings.TrimPrefix(name, "node/")
	return name != "" && (strings.EqualFold(name, node.Name) || strings.EqualFold(name, node.Labels[corev1.LabelHostname]))
}

// Write stores the fleet as one JSON object, with a line for each host.
func (s Snapshot) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"snapshotVersion":%d,"taken":%q,"hosts":[`+"\n", snapshotVersion, s.Taken.UTC().Format(time.RFC3339))
	encoder, separator := json.NewEncoder(out), ""
	var writeErr error
	err := s.Hosts(func(host Host) {
		fmt.Fprint(out, separator)
		if err := encoder.Encode(host); err != nil {
			writeErr = fmt.Errorf("write the snapshot: %w", err)
		}
		separator = ","
	})
	if err := cmp.Or(err, writeErr); err != nil {
		return err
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
			snapshot.Hosts = func(visit func(Host)) error { return readHosts(decoder, visit) }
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

func readHosts(decoder *json.Decoder, visit func(Host)) error {
	for number := 1; decoder.More(); number++ {
		var host Host
		if err := decoder.Decode(&host); err != nil {
			return fmt.Errorf("host %d: %w", number, err)
		}
		if host.Node == nil {
			return fmt.Errorf("host %d: it has no node", number)
		}
		visit(host)
	}
	if token, _ := decoder.Token(); token != json.Delim(']') {
		return errors.New("it is cut short")
	}
	return nil
}
