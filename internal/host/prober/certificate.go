package prober

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/parse/textfile"
)

type certificateProber probe.Certificate

func (p certificateProber) Run(_ context.Context, host Host) probe.Outcome {
	return atPath(host, true, p.Path, func(path string) (probe.Outcome, error) {
		file, err := textfile.Read(path, 1<<20)
		if err != nil {
			return probe.Outcome{}, err
		}
		certificates, err := parseCertificates(file.Text)
		if err != nil {
			return probe.Outcome{}, fmt.Errorf("%s: %w", p.Path, err)
		}
		return p.judge(certificates, time.Now()), nil
	})
}

func (p certificateProber) judge(certificates []*x509.Certificate, now time.Time) probe.Outcome {
	date := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	for _, c := range certificates {
		if now.Before(c.NotBefore) {
			return judge(false, "%s: %q is not valid until %s", p.Path, c.Subject, date(c.NotBefore))
		}
	}
	first := slices.MinFunc(certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	if now.After(first.NotAfter) {
		return judge(false, "%s: %q expired at %s", p.Path, first.Subject, date(first.NotAfter))
	}
	return judge(first.NotAfter.Sub(now) >= p.MinRemaining, "%s: %q expires at %s", p.Path, first.Subject, date(first.NotAfter))
}

// parseCertificates reads PEM, where it passes over keys, or DER.
func parseCertificates(data []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, c)
	}
	if len(certificates) == 0 {
		certificates, _ = x509.ParseCertificates(data)
	}
	if len(certificates) == 0 {
		return nil, errors.New("it has no certificate, in PEM or DER")
	}
	return certificates, nil
}
