package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/model/sorting"
)

// smallestGroup is the fewest machines of which most can agree.
const smallestGroup = 3

// A Comparison is how machines differ from their likes.
type Comparison struct {
	// Outliers has the worst first.
	Outliers []Outlier `json:"outliers"`
	Splits   []Split   `json:"splits"`
	// Compared counts the Nodes in Groups.
	Compared int `json:"compared"`
	Groups   int `json:"groups"`
	// Alone counts the Nodes that have too few likes, and Unreported those with no report.
	Alone      int `json:"alone"`
	Unreported int `json:"unreported"`
}

// An Outlier is a Node that differs from most of its group. An empty value
// means that there is no such fact.
type Outlier struct {
	Node  string `json:"node"`
	Group string `json:"group"`
	Fact  string `json:"fact"`
	Value string `json:"value"`
	// Usual is the commonest value, which Others Nodes have.
	Usual  string `json:"usual"`
	Others int    `json:"others"`
	// Related are other facts about the same part, which differ too.
	Related []string `json:"related,omitempty"`
}

// A Split is a fact on which a group is divided, with too many on each side to be outliers.
type Split struct {
	Group  string  `json:"group"`
	Fact   string  `json:"fact"`
	Values []Count `json:"values"`
	// Upgrade is set if the fact is the version of something.
	Upgrade bool `json:"upgrade"`
	// Related are other facts that divide the group in the same way.
	Related []string `json:"related,omitempty"`
}

// Outliers compares each machine with the others of its model and instance type
// or, if by is not empty, with those that have the same value of that label.
func (s Snapshot) Outliers(by string) (Comparison, error) {
	c, err := takeCensus(s, newFactFilter(), func(node *corev1.Node, set facts.Set) string { return groupOf(node, set, by) })
	if err != nil {
		return Comparison{}, err
	}
	result := Comparison{Splits: []Split{}, Unreported: c.unreported}
	sizes := map[string]int{}
	for _, m := range c.members {
		sizes[m.group]++
	}
	for group, size := range sizes {
		if group == "" || size < smallestGroup {
			result.Alone += size
			delete(sizes, group)
		}
	}
	result.Groups, result.Compared = len(sizes), len(c.members)-result.Alone
	if result.Compared == 0 {
		return result, fmt.Errorf("nothing can be compared: no %d Nodes with reports are in one group; choose the groups with --by", smallestGroup)
	}

	for _, fact := range sorting.Sorted(maps.Keys(c.holders), byImportance) {
		column := c.column(fact)
		if matchesAny(ofADevice, fact) {
			delete(column, "")
		}
		columns := c.byGroup(column)
		for _, group := range slices.Sorted(maps.Keys(columns)) {
			if sizes[group] > 0 && len(columns[group]) > 1 {
				result.judge(group, fact, c.counts(columns[group]))
			}
		}
	}
	result.Outliers = foldOutliers(result.Outliers)
	return result, nil
}

// groupOf returns "" for a Node that lacks the label. An instance type alone would
// not do, since some distributions give every Node the same one.
func groupOf(node *corev1.Node, set facts.Set, by string) string {
	if value, ok := node.Labels[by]; ok {
		return by + "=" + value
	} else if by != "" {
		return ""
	}
	names := slices.Compact([]string{node.Labels[corev1.LabelInstanceTypeStable], set.Value("dmi-product_name")})
	return cmp.Or(strings.TrimSpace(strings.Join(names, " ")), "unknown "+set.Value("host-arch")+" model")
}

func (c *census) byGroup(column map[string][]int32) map[string]map[string][]int32 {
	columns := map[string]map[string][]int32{}
	for value, holders := range column {
		for _, i := range holders {
			group := c.members[i].group
			if columns[group] == nil {
				columns[group] = map[string][]int32{}
			}
			columns[group][value] = append(columns[group][value], i)
		}
	}
	return columns
}

// judge takes the values of one fact in one group, the commonest first. Those that
// are rare make outliers, and two or more that are not make a split. If few Nodes
// agree with any other, the fact is something like a serial number, and makes neither.
func (c *Comparison) judge(group, fact string, counts []Count) {
	usual, size := counts[0], 0
	for _, count := range counts {
		size += count.Count
	}
	common, agreeing := []Count{usual}, usual.Count
	var rare []Count
	for _, count := range counts[1:] {
		if isRare(fact, count, usual, size) && c.splitWith(count) == nil {
			rare = append(rare, count)
		} else {
			common, agreeing = append(common, count), agreeing+count.Count
		}
	}
	if agreeing*2 <= size || len(rare) > max(3, size/10) {
		return
	}
	if len(common) > 1 {
		if cause := cmp.Or(c.splitWith(common[0]), c.splitWith(common[1])); cause != nil {
			cause.Related = append(cause.Related, fact)
		} else {
			c.Splits = append(c.Splits, Split{Group: group, Fact: fact, Values: common, Upgrade: kindOf(fact) == versionKind})
		}
	}
	for _, count := range rare {
		for _, node := range count.Nodes {
			c.Outliers = append(c.Outliers, Outlier{Node: node, Group: group, Fact: fact, Value: count.Value, Usual: usual.Value, Others: usual.Count})
		}
	}
}

// isRare is stricter with hardware, which no upgrade changes. A few Nodes with a
// newer version are the start of an upgrade, and a few with an older were missed by one.
func isRare(fact string, count, usual Count, size int) bool {
	switch {
	case count.Count == 1:
		return true
	case kindOf(fact) == hardwareKind:
		return count.Count*3 <= size && usual.Count*2 > size
	case kindOf(fact) == versionKind && isNewer(count.Value, usual.Value):
		return false
	}
	return count.Count*10 <= size
}

var digits = regexp.MustCompile(`0x[0-9a-f]+|[0-9]+`)

// isNewer compares two versions by the numbers in them.
func isNewer(a, b string) bool {
	byNumber := func(a, b string) int {
		a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
		return cmp.Or(len(a)-len(b), strings.Compare(a, b))
	}
	return slices.CompareFunc(digits.FindAllString(a, -1), digits.FindAllString(b, -1), byNumber) > 0
}

// splitWith returns the split that has just the Nodes of count on one side, or nil.
// Their value then follows from that one: a new kernel brings new CPU flags.
func (c *Comparison) splitWith(count Count) *Split {
	for i, split := range c.Splits {
		if slices.ContainsFunc(split.Values, func(side Count) bool { return slices.Equal(side.Nodes, count.Nodes) }) {
			return &c.Splits[i]
		}
	}
	return nil
}

// foldOutliers keeps one for each part of a machine.
func foldOutliers(outliers []Outlier) []Outlier {
	kept, index := []Outlier{}, map[string]int{}
	for _, o := range outliers {
		part := o.Node + " " + partOf(o.Fact)
		if i, seen := index[part]; seen {
			kept[i].Related = append(kept[i].Related, o.Fact)
		} else {
			index[part], kept = len(kept), append(kept, o)
		}
	}
	return kept
}
