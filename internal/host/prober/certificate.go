package prober

import (
	"context"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/internal/parse/textfile"
)

type certificateProber probe.Certificate

func (p certificateProber) Run(_ context.Context, host Host) probe.Outcome {
	return atPath(host, true, p.Path, func(path string) (probe.Outcome, error) {
		text, err := textfile.Read(hostfs.OS, path, 1<<20)
		if err != nil {
			return probe.Outcome{}, err
		}
		certificates, err := parseCertificates(text)
		if err != nil {
			return probe.Outcome{}, fmt.Errorf("%s: %w", p.Path, err)
		}
		return p.judge(certificates, time.Now()), nil
	})
}

func (p certificateProber) judge(certificates []certificate, now time.Time) probe.Outcome {
	date := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	for _, c := range certificates {
		if now.Before(c.Validity.NotBefore) {
			return judge(false, "%s: %q is not valid until %s", p.Path, c.name(), date(c.Validity.NotBefore))
		}
	}
	first := slices.MinFunc(certificates, func(a, b certificate) int { return a.Validity.NotAfter.Compare(b.Validity.NotAfter) })
	if now.After(first.Validity.NotAfter) {
		return judge(false, "%s: %q expired at %s", p.Path, first.name(), date(first.Validity.NotAfter))
	}
	return judge(first.Validity.NotAfter.Sub(now) >= p.MinRemaining, "%s: %q expires at %s", p.Path, first.name(), date(first.Validity.NotAfter))
}

// A certificate is the start of X.509's TBSCertificate. Package x509 would
// refuse some that work elsewhere, for a negative serial number or an odd extension.
type certificate struct {
	Version                   int `asn1:"optional,explicit,tag:0"`
	Serial, Algorithm, Issuer asn1.RawValue
	Validity                  struct{ NotBefore, NotAfter time.Time }
	Subject                   asn1.RawValue
}

func (c certificate) name() string {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(c.Subject.FullBytes, &name) // only the dates are judged
	return name.String()
}

// parseCertificates reads PEM, where it passes over keys, or DER.
func parseCertificates(data []byte) ([]certificate, error) {
	var certificates []certificate
	var signed struct{ Certificate certificate }
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if !slices.Contains([]string{"CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE"}, block.Type) {
			continue
		}
		// A trusted certificate is followed by what it is trusted for.
		if _, err := asn1.Unmarshal(block.Bytes, &signed); err != nil {
			return nil, fmt.Errorf("certificate %d is damaged", len(certificates)+1)
		}
		certificates = append(certificates, signed.Certificate)
	}
	if len(certificates) > 0 {
		return certificates, nil
	}
	for rest, err := asn1.Unmarshal(data, &signed); err == nil; rest, err = asn1.Unmarshal(rest, &signed) {
		certificates = append(certificates, signed.Certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("it has no certificate, in PEM or DER")
	}
	return certificates, nil
}
