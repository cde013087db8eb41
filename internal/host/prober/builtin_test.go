package prober

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/model/probe"
)

// hostWith returns a host with these files. Text that starts with "->" makes a link.
func hostWith(t *testing.T, files map[string]string) Host {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return Host{Root: root}
}

// fakeProgram puts a script on PATH, and returns its directory.
func fakeProgram(t *testing.T, name, script string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\ncd "+dir+"\n"+script), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir
}

func TestFileAbsentLooksAtTheHost(t *testing.T) {
	host := hostWith(t, map[string]string{"run/reboot-required": "", "var/run": "->/run", "var/up": "->../../../run", "proc": "->/proc"})
	for path, want := range map[string]probe.State{
		"/run/reboot-required":       probe.Failing,
		"/var/run/reboot-required":   probe.Failing,
		"/var/up/reboot-required":    probe.Failing,
		"/run/other":                 probe.Passing,
		"/run/no/such/directory":     probe.Passing,
		"/run/reboot-required/under": probe.Passing,
		"/forcefsck":                 probe.Passing,
		"/srv/not-mounted":           probe.Unknown,
		"/proc/the-containers":       probe.Unknown,
	} {
		wantRunOn(t, host, fileAbsentProber{path}, want, path)
	}
	wantRunOn(t, host, fileAbsentProber{"/srv/a"}, probe.Unknown, "manifests/host-access")
	wantRunOn(t, Host{Root: filepath.Join(host.Root, "missing")}, fileAbsentProber{"/a"}, probe.Unknown, "root is not mounted")
}

func TestOnlyTheHostsOwnMountsShowIt(t *testing.T) {
	for _, c := range []struct {
		mount mountEntry
		path  string
		want  bool
	}{
		{mountEntry{point: "/host/run", fsType: "tmpfs"}, "/host/run", true},
		{mountEntry{point: "/host/etc", fsType: "ext4"}, "/host/etc/pki", true},
		{mountEntry{point: "/host/etc", fsType: "tmpfs"}, "/host/etc", false},
		{mountEntry{point: "/host/var/log", fsType: "xfs"}, "/host/var", false},
		{mountEntry{point: "/host/var/log", fsType: "xfs"}, "/host/var/logs", false},
	} {
		if got := c.mount.showsHost("/host", c.path); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAPathIsTheHostsOrMustersOwn(t *testing.T) {
	host := hostWith(t, map[string]string{"only-there/up": ""})
	wantRunOn(t, host, fileProber{Path: "/only-there/up"}, probe.Failing, "no such file")
	wantRunOn(t, host, fileProber{Path: "/only-there/up", OnHost: true}, probe.Passing, "/only-there/up exists")
	wantRunOn(t, host, fileProber{Path: "/only-there/down", OnHost: true}, probe.Failing, "no such file")
	wantRunOn(t, host, fileProber{Path: "/etc/passwd", OnHost: true}, probe.Unknown, "not mounted")
	wantRunOn(t, host, diskFreeProber{Path: "/only-there", Bytes: 1024, OnHost: true}, probe.Passing, "/only-there has")
	wantRunOn(t, host, diskFreeProber{Path: "/var/lib", Bytes: 1024, OnHost: true}, probe.Unknown, "not mounted")
	wantRunOn(t, host, execProber{Command: []string{"true"}}, probe.Passing, "")
	wantRunOn(t, host, execProber{Command: []string{"true"}, OnHost: true}, probe.Unknown, "not mounted")
	wantRunOn(t, hostWith(t, map[string]string{"usr/bin/true": "not executable"}), execProber{Command: []string{"true"}, OnHost: true}, probe.Unknown, `no program "true"`)
}

func TestInodes(t *testing.T) {
	stat := &syscall.Statfs_t{Blocks: 10, Bavail: 10, Files: 1000, Ffree: 40}
	equal(t, probe.Outcome{State: probe.Failing, Message: "/ has 0.0 GiB free (100%) and 40 inodes (4%)"}, diskFreeProber{Path: "/", Percent: 10, InodePercent: 5}.judge(stat))
	equal(t, probe.Passing, diskFreeProber{InodePercent: 4}.judge(stat).State)
	equal(t, probe.Failing, diskFreeProber{Inodes: 41}.judge(stat).State)
	equal(t, probe.Passing, diskFreeProber{Inodes: 40}.judge(stat).State)
	equal(t, probe.Passing, diskFreeProber{Inodes: 40}.judge(&syscall.Statfs_t{}).State) // it has no limit
}

func TestMount(t *testing.T) {
	host := hostWith(t, map[string]string{"link": "->/data", "var/lib/a": "", "proc/1/mountinfo": `1 0 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw,errors=remount-ro
2 1 8:2 / /data rw - ext4 /dev/sda2 ro
3 1 8:3 / /my\040disk rw master:2 - xfs /dev/sda3 rw
4 1 8:4 / /broken rw - ext4 /dev/sda4 rw,emergency_ro
5 1 0:5 / /auto rw - autofs systemd-1 rw
6 1 0:6 / /nfs rw - autofs systemd-1 rw
7 6 0:7 / /nfs ro - nfs4 server:/ rw
9 8 8:6 / /srv/seen rw - xfs /dev/sda6 rw
10 1 8:7 / /srv/covered rw - xfs /dev/sda7 rw
8 1 0:8 / /srv rw - tmpfs tmpfs rw
11 3 8:8 / /my\040disk/covered rw - xfs /dev/sda8 rw
12 3 8:9 / /my\040disk rw - xfs /dev/sda9 rw
`})
	wantRunOn(t, host, mountProber{Path: "/", Writable: true}, probe.Passing, "/ (ext4) is mounted read-write")
	wantRunOn(t, host, mountProber{Path: "/data"}, probe.Passing, "read-only")
	wantRunOn(t, host, mountProber{Path: "/link", Writable: true}, probe.Failing, "/data (ext4) is mounted read-only")
	wantRunOn(t, host, mountProber{Path: "/my disk", Writable: true}, probe.Passing, "xfs")
	wantRunOn(t, host, mountProber{Path: "/broken", Writable: true}, probe.Failing, "read-only")
	wantRunOn(t, host, mountProber{Path: "/auto"}, probe.Failing, "nothing is mounted")
	wantRunOn(t, host, mountProber{Path: "/nfs", Writable: true}, probe.Failing, "(nfs4) is mounted read-only")
	wantRunOn(t, host, mountProber{Path: "/database"}, probe.Failing, "nothing is mounted at /database, which is on /")
	wantRunOn(t, host, mountProber{Path: "/var/lib", Writable: true, AnyDirectory: true}, probe.Passing, "read-write")
	wantRunOn(t, host, mountProber{Path: "/var/missing", AnyDirectory: true}, probe.Failing, "no such file")
	wantRunOn(t, host, mountProber{Path: "/srv/seen"}, probe.Passing, "xfs")
	wantRunOn(t, host, mountProber{Path: "/srv/covered"}, probe.Failing, "which is on /srv")
	wantRunOn(t, host, mountProber{Path: "/my disk/covered"}, probe.Failing, "which is on /my disk")
	// The image links this, and the mounts there are the container's.
	wantRunOn(t, hostWith(t, map[string]string{"proc": "->/proc"}), mountProber{Path: "/"}, probe.Unknown, "host access")
}

func TestMountFindsThatItsDiskHasGone(t *testing.T) {
	for device, want := range map[string]probe.State{"8:1": probe.Passing, "8:17": probe.Failing, "8:33": probe.Failing, "0:40": probe.Passing} {
		host := hostWith(t, map[string]string{
			"proc/1/mountinfo":             "1 0 " + device + " / / rw - ext4 /dev/root rw\n",
			"sys/dev/block/8:1":            "->../../devices/sda/sda1",
			"sys/devices/sda/sda1/size":    "",
			"sys/devices/sda/device/state": "running\n",
			"sys/dev/block/8:17":           "->../../devices/sdb/sdb1",
			"sys/devices/sdb/sdb1/size":    "",
			"sys/devices/sdb/device/state": "offline\n",
		})
		wantRunOn(t, host, mountProber{Path: "/"}, want, "/ (ext4)")
	}
}

func TestMountFindsAnExt4ThatStoppedAndStillSaysReadWrite(t *testing.T) {
	for _, c := range []struct {
		lastError int64
		onError   string
		want      probe.State
	}{
		{time.Now().Unix(), "remount-ro", probe.Failing},
		{time.Now().Unix(), "continue", probe.Passing},
		{time.Now().Add(-SinceBoot() - time.Hour).Unix(), "remount-ro", probe.Passing},
		{0, "remount-ro", probe.Passing},
	} {
		host := hostWith(t, map[string]string{
			"proc/1/mountinfo":                 "1 0 253:1 / / rw - ext4 /dev/mapper/root rw\n",
			"proc/fs/ext4/dm-1/options":        "rw\nerrors=" + c.onError + "\n",
			"sys/dev/block/253:1":              "->../../devices/virtual/block/dm-1",
			"sys/fs/ext4/dm-1/last_error_time": fmt.Sprintln(c.lastError),
		})
		wantRunOn(t, host, mountProber{Path: "/", Writable: true}, c.want, "/ (ext4)")
		wantRunOn(t, host, mountProber{Path: "/"}, probe.Passing, "/ (ext4)")
	}
}

func TestCertificate(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	der := func(name string, from, until time.Duration) []byte {
		c := &x509.Certificate{SerialNumber: big.NewInt(0x7654321), Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until)}
		data, err := x509.CreateCertificate(rand.Reader, c, c, public, private)
		must(t, err)
		return data
	}
	block := func(kind string, data []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
	}
	const day = 24 * time.Hour
	good := block("CERTIFICATE", der("good", -day, 30*day))
	negative := bytes.Replace(der("negative", -day, 30*day), []byte{2, 4, 0x07, 0x65}, []byte{2, 4, 0x87, 0x65}, 1)
	trusted := func(data []byte) string { return block("TRUSTED CERTIFICATE", append(data, 0x30, 0)) }
	for text, want := range map[string]probe.Outcome{
		block("CERTIFICATE", negative):            {State: probe.Passing, Message: "negative"},
		block("CERTIFICATE", negative[:99]):       {State: probe.Failing, Message: "certificate 1 is damaged"},
		trusted(der("trusted", -day, 30*day)):     {State: probe.Passing, Message: "trusted"},
		good + trusted(der("root", -2*day, -day)): {State: probe.Failing, Message: `"CN=root" expired`},
		good: {State: probe.Passing, Message: `"CN=good" expires at`},
		"\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"):     {State: probe.Passing, Message: "good"},
		block("PRIVATE KEY", private) + good:                  {State: probe.Passing, Message: "good"},
		string(der("binary", -day, 30*day)):                   {State: probe.Passing, Message: "binary"},
		good + block("CERTIFICATE", der("issuer", -day, day)): {State: probe.Failing, Message: `"CN=issuer" expires at`},
		block("CERTIFICATE", der("old", -2*day, -day)):        {State: probe.Failing, Message: "expired at"},
		block("CERTIFICATE", der("early", day, 30*day)):       {State: probe.Failing, Message: "not valid until"},
		block("PRIVATE KEY", private):                         {State: probe.Failing, Message: "no certificate"},
		"":                                                    {State: probe.Failing, Message: "no certificate"},
	} {
		wantRunOn(t, hostWith(t, map[string]string{"etc/a.crt": text}), certificateProber{"/etc/a.crt", 7 * day}, want.State, want.Message)
	}
	host := hostWith(t, map[string]string{"etc/other": ""})
	wantRunOn(t, host, certificateProber{Path: "/etc/a.crt"}, probe.Failing, "no such file")
	wantRunOn(t, host, certificateProber{Path: "/var/a.crt"}, probe.Unknown, "not mounted")
}

func TestClock(t *testing.T) {
	for name, c := range map[string]struct {
		status clockStatus
		want   probe.State
	}{
		"no daemon":                    {clockStatus{estimatedError: unsynchronized, maxError: unsynchronized}, probe.Failing},
		"timesyncd between polls":      {clockStatus{offset: time.Millisecond, maxError: time.Second, kernelSteers: true}, probe.Passing},
		"ntpd, behind":                 {clockStatus{offset: -time.Second, maxError: time.Second, kernelSteers: true}, probe.Failing},
		"ntpd with no server yet":      {clockStatus{estimatedError: 16 * time.Microsecond, maxError: time.Second, kernelSteers: true}, probe.Failing},
		"ntpd that has lost it":        {clockStatus{offset: 1, maxError: time.Second, kernelSteers: true, markedUnsynchronized: true}, probe.Failing},
		"chrony, catching up":          {clockStatus{estimatedError: time.Second, maxError: time.Second}, probe.Failing},
		"chrony without rtcsync":       {clockStatus{estimatedError: 16 * time.Microsecond, maxError: time.Second, markedUnsynchronized: true}, probe.Passing},
		"a daemon with no estimate":    {clockStatus{estimatedError: unsynchronized, maxError: time.Millisecond, kernelSteers: true}, probe.Passing},
		"phc2sys, which tells nothing": {clockStatus{estimatedError: unsynchronized, maxError: time.Millisecond}, probe.Unknown},
	} {
		if got := (clockProber{500 * time.Millisecond}).judge(c.status); got.State != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestSystemd(t *testing.T) {
	fakeProgram(t, "systemctl", `shift 3
for unit; do
	case $unit in
	up.service) printf 'LoadState=loaded\nActiveState=active\nSubState=running\n\n' ;;
	dead.service) printf 'ActiveState=failed\nSubState=failed\nLoadState=loaded\n\n' ;;
	looping.service) printf 'LoadState=loaded\nActiveState=activating\nSubState=auto-restart\n\n' ;;
	typo.service) printf 'LoadState=not-found\nActiveState=inactive\nSubState=dead\n\n' ;;
	chroot.service) echo 'Running in chroot, ignoring' >&2 ;;
	*) echo 'Failed to connect to bus' >&2; exit 1 ;;
	esac
done`)
	wantRun(t, systemdProber{[]string{"up.service"}}, probe.Passing, "active: up.service")
	wantRun(t, systemdProber{[]string{"dead.service", "up.service", "looping.service", "typo.service"}}, probe.Failing,
		"dead.service is failed; looping.service is activating (auto-restart); typo.service is not installed")
	wantRun(t, systemdProber{[]string{"chroot.service"}}, probe.Unknown, "ignoring")
	wantRun(t, systemdProber{[]string{"nobus.service"}}, probe.Unknown, "Failed to connect to bus")
}
