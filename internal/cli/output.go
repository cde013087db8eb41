package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/internal/parse/textfile"
)

// A choice is a flag with a few values, of which the first is the default.
type choice struct {
	value  string
	values []string
}

func bindChoice(cmd *cobra.Command, name, short, usage string, values ...string) *choice {
	c := &choice{values[0], values}
	cmd.Flags().VarP(c, name, short, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return c
}

func bindOutput(cmd *cobra.Command, more ...string) {
	bindChoice(cmd, "output", "o", "the output's format", append([]string{"text", "json"}, more...)...)
}

func outputFormat(cmd *cobra.Command) string { return cmd.Flag("output").Value.String() }
func wantsJSON(cmd *cobra.Command) bool      { return outputFormat(cmd) == "json" }

// show prints a command's result as -o asks.
func show[T any](cmd *cobra.Command, result T, printText func(*cobra.Command, T) error) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, result)
	}
	return printText(cmd, result)
}

// showTable is show for a result whose rows are already made.
func showTable(cmd *cobra.Command, result any, rows [][]cell) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, result)
	}
	return printTable(cmd, rows)
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.values, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.values, value) {
		return fmt.Errorf("it is one of %s", strings.Join(c.values, ", "))
	}
	c.value = value
	return nil
}

func printJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printLines prints text that may have come from a file or a server.
func printLines(w io.Writer, prefix, text string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(w, prefix+textfile.Printable(line))
		}
	}
}

func warn(cmd *cobra.Command, texts ...string) {
	printLines(cmd.ErrOrStderr(), "warning: ", strings.Join(texts, "\n"))
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// A color is an ANSI foreground code.
type color string

const (
	plain  color = ""
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

type cell struct {
	text  string
	color color
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

// listCell shows a dash for none, and colours only what is there.
func listCell(items []string, c color) cell {
	if len(items) == 0 {
		return cell{text: "-"}
	}
	return cell{strings.Join(items, ","), c}
}

// printTable aligns rows. text/tabwriter would count colour codes as width.
func printTable(cmd *cobra.Command, rows [][]cell) error {
	// One long value must not push every other row off the screen.
	const widest = 64
	widths := map[int]int{}
	for _, row := range rows {
		for i := range row {
			row[i].text = textfile.Printable(row[i].text)
			if width := utf8.RuneCountInString(row[i].text); width <= widest {
				widths[i] = max(widths[i], width)
			}
		}
	}
	colored := isTerminal(cmd.OutOrStdout()) && os.Getenv("NO_COLOR") == ""
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, row := range rows {
		var line strings.Builder
		for i, c := range row {
			if colored && c.color != plain {
				fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", c.color, c.text)
			} else {
				line.WriteString(c.text)
			}
			line.WriteString(strings.Repeat(" ", 2+max(0, widths[i]-utf8.RuneCountInString(c.text))))
		}
		fmt.Fprintln(out, strings.TrimRight(line.String(), " "))
	}
	return out.Flush()
}

func orDash(text string) string { return cmp.Or(text, "-") }

// progress returns a step to call after each Node. On a terminal it keeps a
// count on one line, which the last step erases.
func progress(cmd *cobra.Command, total int) (step func()) {
	if total < 2 || !isTerminal(cmd.ErrOrStderr()) {
		return nil
	}
	var mu sync.Mutex
	done := 0
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if done++; done < total {
			cmd.PrintErrf("\r%d of %d Nodes", done, total)
		} else {
			cmd.PrintErr("\r\x1b[K")
		}
	}
}
