// Package orders has what an operator tells an agent by annotating
// its Node: pause, silence, clear, out and return. It does no I/O and has no clock.
package orders

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
)

// The annotations. They and an Order's JSON are a stored format.
const (
	PauseAnnotation = "muster.internal/pause"
	// OutAnnotation says who took the Node out. It and ReturnAnnotation are
	// removed by the agent, once it has answered them.
	OutAnnotation    = "muster.internal/out"
	ReturnAnnotation = "muster.internal/return"
	silencePrefix    = "silence.muster.internal/"
	clearPrefix      = "clear.muster.internal/"
)

// OutTaint is on a Node that is out for repair.
var OutTaint = corev1.Taint{Key: "muster.internal/out", Effect: corev1.TaintEffectNoSchedule}

// IsOut reports whether a Node is out for repair. Such a Node counts against no
// cap, adds no NoExecute taint, raises no alert and halts no rollout.
func IsOut(node *corev1.Node) bool {
	_, ordered := node.Annotations[OutAnnotation]
	return ordered || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&OutTaint) })
}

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
	// Force is for a return that needs no proof.
	Force bool `json:"force,omitempty"`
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
	return o.signed(text)
}

// Given says when it was given, as in "by ana at 2030-01-31T12:00:00Z: new disks".
func (o Order) Given() string { return o.signed("at " + o.At.UTC().Format(time.RFC3339)) }

func (o Order) signed(text string) string {
	if o.By != "" {
		text = fmt.Sprintf("by %s %s", escape(fmt.Sprintf("%.80s", o.By)), text)
	}
	if o.Reason != "" {
		text += ": " + escape(fmt.Sprintf("%.200s", o.Reason))
	}
	return text
}

// escape quotes text that would steer a terminal.
func escape(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Orders are those on one Node that are in force at one moment.
type Orders struct {
	Pause, Out, Return *Order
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
	onNode := map[string]**Order{PauseAnnotation: &given.Pause, OutAnnotation: &given.Out, ReturnAnnotation: &given.Return}
	for name, text := range node.Annotations {
		silenced, isSilence := strings.CutPrefix(name, silencePrefix)
		cleared, isClear := strings.CutPrefix(name, clearPrefix)
		if !isSilence && !isClear && onNode[name] == nil {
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
			*onNode[name] = &order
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
