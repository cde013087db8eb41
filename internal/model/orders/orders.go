// Package orders has what an operator tells an agent by annotating
// its Node: pause, silence and clear. It does no I/O and has no clock.
package orders

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
)

// The annotations. They and an Order's JSON are a stored format.
const (
	PauseAnnotation = "muster.internal/pause"
	silencePrefix   = "silence.muster.internal/"
	clearPrefix     = "clear.muster.internal/"
)

// SilenceAnnotation returns the annotation that silences a check.
func SilenceAnnotation(check string) string { return silencePrefix + check }

// ClearAnnotation returns the annotation that ends a check's latched failure.
func ClearAnnotation(check string) string { return clearPrefix + check }

// An Order says who gave it, when, why and for how long.
type Order struct {
	By string    `json:"by,omitempty"`
	At time.Time `json:"at"`
	// Until is zero for an order with no end.
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

// Encode returns the order as an annotation's value.
func (o Order) Encode() string {
	text, _ := json.Marshal(o) // strings and the times of this era always marshal
	return string(text)
}

// String says it for people, as in "by ana until 2030-01-31T12:00:00Z: new disks".
func (o Order) String() string {
	text := "with no end"
	if !o.Until.IsZero() {
		text = "until " + o.Until.UTC().Format(time.RFC3339)
	}
	if o.By != "" {
		text = fmt.Sprintf("by %.80s %s", o.By, text)
	}
	if o.Reason != "" {
		text = fmt.Sprintf("%s: %.200s", text, o.Reason)
	}
	return text
}

// Orders are those on one Node that are in force at one moment.
type Orders struct {
	Pause *Order
	// Silences and Clears are by check.
	Silences, Clears map[string]Order
	// Malformed says what is wrong with each annotation that is ignored.
	Malformed []string
	// Expired names the annotations whose time has passed.
	Expired []string
	// NextEnd is when the first of the orders ends, or zero.
	NextEnd time.Time
}

// Read returns the orders on node.
func Read(node *corev1.Node, now time.Time) Orders {
	given := Orders{Silences: map[string]Order{}, Clears: map[string]Order{}}
	for name, text := range node.Annotations {
		silenced, isSilence := strings.CutPrefix(name, silencePrefix)
		cleared, isClear := strings.CutPrefix(name, clearPrefix)
		if !isSilence && !isClear && name != PauseAnnotation {
			continue
		}
		order, err := decode(text, isSilence)
		if err != nil {
			given.Malformed = append(given.Malformed, fmt.Sprintf("annotation %s is ignored: %.200v; set it with the muster command", name, err))
			continue
		}
		if !order.Until.IsZero() && !now.Before(order.Until) {
			given.Expired = append(given.Expired, name)
			continue
		}
		if !order.Until.IsZero() && (given.NextEnd.IsZero() || order.Until.Before(given.NextEnd)) {
			given.NextEnd = order.Until
		}
		switch {
		case isSilence:
			given.Silences[silenced] = order
		case isClear:
			given.Clears[cleared] = order
		default:
			given.Pause = &order
		}
	}
	slices.Sort(given.Malformed)
	slices.Sort(given.Expired)
	return given
}

// decode is strict, or a misspelt "until" would make an order last for ever.
func decode(text string, needsEnd bool) (order Order, err error) {
	unknownFields, err := strictjson.UnmarshalStrict([]byte(text), &order)
	switch {
	case err != nil:
		return order, errors.New("it is not a JSON object with by, at, until and reason, and times like 2030-01-31T12:00:00Z")
	case len(unknownFields) > 0:
		return order, unknownFields[0]
	case order.At.IsZero():
		return order, errors.New(`it has no "at"`)
	case needsEnd && order.Until.IsZero():
		return order, errors.New(`it has no "until"`)
	}
	return order, nil
}
