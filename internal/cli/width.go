package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/internal/parse/textfile"
)

// screenWidth returns $COLUMNS or the terminal's width. It is 0 for a pipe, which gets all the text.
func screenWidth(cmd *cobra.Command) int {
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil {
		return max(columns, 0)
	}
	if file, ok := cmd.OutOrStdout().(*os.File); ok {
		width, _, _ := term.GetSize(int(file.Fd())) // 0 unless it is a terminal
		return width
	}
	return 0
}

func columnWidths(rows [][]cell) []int {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	return widths
}

func tableWidth(widths []int) int {
	total := 2 * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	return total
}

// fitTable narrows a table that has a heading to width, unless that is 0. It drops
// the columns that tell no two rows apart, and then cuts the widest short. The
// first column stays whole, since it has names to copy.
func fitTable(rows [][]cell, width int) [][]cell {
	for _, row := range rows {
		for i := range row {
			row[i].text = textfile.Printable(row[i].text) // which may lengthen it
		}
	}
	if width == 0 || tableWidth(columnWidths(rows)) <= width {
		return rows
	}
	for i := len(rows[0]) - 1; i > 0; i-- {
		if saysNothing(rows[1:], i) {
			for j := range rows {
				rows[j] = slices.Delete(rows[j], i, i+1)
			}
		}
	}
	const narrowest = 12
	widths := columnWidths(rows)
	for len(widths) > 1 && tableWidth(widths) > width && slices.Max(widths[1:]) > narrowest {
		widths[1+slices.Index(widths[1:], slices.Max(widths[1:]))]--
	}
	for _, row := range rows {
		for i := range row {
			if text := []rune(row[i].text); len(text) > widths[i] {
				row[i].text = string(text[:widths[i]-1]) + "…"
			}
		}
	}
	return rows
}

// saysNothing reports whether a column only repeats the first, or is one short, unmarked word throughout.
func saysNothing(rows [][]cell, column int) bool {
	first := rows[0][column]
	repeats, uniform := true, first.color == plain && len(first.text) <= len("kubelet")
	for _, row := range rows {
		repeats = repeats && row[column].text == row[0].text
		uniform = uniform && row[column] == first
	}
	return repeats || uniform
}

// mergeAlike gives many Nodes that have one thing wrong one row, so that they do not
// hide the rest. A row starts with its Node, and is alike in the other of its first n cells.
func mergeAlike(rows [][]cell, n int) (merged [][]cell) {
	const most = 8
	key := func(row []cell) string { return fmt.Sprint(row[1:n]) }
	counts := map[string]int{}
	for _, row := range rows {
		counts[key(row)]++
	}
	for _, row := range rows {
		switch count := counts[key(row)]; {
		case count > most:
			merged = append(merged, slices.Concat(cells(fmt.Sprintf("%s and %d more", row[0].text, count-1)), row[1:]))
			counts[key(row)] = 0
		case count > 0:
			merged = append(merged, row)
		}
	}
	return merged
}
