package check

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// maxOutput bounds a message, which is stored on the Node.
const maxOutput = 1024

// A Probe asks the machine one question. Probes are plain values, so that a
// reload can tell which have changed.
type Probe interface {
	probe(ctx context.Context, node *corev1.Node) run
}

func failed(err error) run { return run{Failing, err.Error()} }

func judge(ok bool, format string, args ...any) run {
	if ok {
		return run{Passing, fmt.Sprintf(format, args...)}
	}
	return run{Failing, fmt.Sprintf(format, args...)}
}

// clip returns valid UTF-8 of at most limit bytes, cut between characters.
func clip(text string, limit int) string {
	text = strings.TrimSpace(strings.ToValidUTF8(text, "\uFFFD"))
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// HTTP passes on a status from 200 to 399. It follows no redirect and uses no proxy.
type HTTP struct {
	URL      string
	Insecure bool
}

func (p HTTP) probe(ctx context.Context, _ *corev1.Node) run {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL, nil)
	if err != nil {
		return failed(err)
	}
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: p.Insecure}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return failed(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusBadRequest {
		return run{Passing, "HTTP " + response.Status}
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxOutput)) // the status has decided
	return run{Failing, strings.TrimSuffix(fmt.Sprintf("HTTP %s: %s", response.Status, body), ": ")}
}

// TCP passes if a connection opens.
type TCP struct{ Address string }

func (p TCP) probe(ctx context.Context, _ *corev1.Node) run {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address)
	if err != nil {
		return failed(err)
	}
	defer conn.Close()
	return run{Passing, "connected to " + p.Address}
}

// File passes if a path exists and, unless MaxAge is zero, was modified lately.
type File struct {
	Path   string
	MaxAge time.Duration
}

func (p File) probe(context.Context, *corev1.Node) run {
	info, err := os.Stat(p.Path)
	if err != nil {
		return failed(err)
	}
	if p.MaxAge > 0 && time.Since(info.ModTime()) > p.MaxAge {
		return judge(false, "%s is older than %v", p.Path, p.MaxAge)
	}
	return run{Passing, p.Path + " exists"}
}

// DiskFree passes if a file system has at least this much room for ordinary users.
type DiskFree struct {
	Path    string
	Bytes   int64
	Percent float64
}

func (p DiskFree) probe(context.Context, *corev1.Node) run {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(p.Path, &fs); err != nil {
		return failed(&os.PathError{Op: "statfs", Path: p.Path, Err: err})
	}
	free := float64(fs.Bavail) * blockSize(&fs)
	percent := 100 * float64(fs.Bavail) / float64(max(fs.Blocks, 1))
	return judge(free >= float64(p.Bytes) && percent >= p.Percent, "%s has %.1f GiB free (%.0f%%)", p.Path, free/(1<<30), percent)
}

// NodeCondition passes while a condition that something else reports has the
// healthy status. A missing or Unknown condition says nothing.
type NodeCondition struct {
	Type    corev1.NodeConditionType
	Healthy corev1.ConditionStatus
}

func (p NodeCondition) probe(_ context.Context, node *corev1.Node) run {
	if node != nil {
		for _, c := range node.Status.Conditions {
			if c.Type == p.Type && c.Status != corev1.ConditionUnknown {
				text := fmt.Sprintf("%s is %s: %s", c.Type, c.Status, c.Message)
				return judge(c.Status == p.Healthy, "%s", strings.TrimSuffix(text, ": "))
			}
		}
	}
	return run{Undecided, string(p.Type) + " is not reported"}
}
