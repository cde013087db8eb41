package facts

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/muster/muster/internal/parse/mesos"
	"github.com/muster/muster/internal/parse/textfile"
)

// ReadAttributes reads a Mesos attributes setting. Each name must make a label
// key when put after prefix.
func ReadAttributes(setting, prefix string) Source {
	file, err := mesos.Read(setting)
	if err != nil {
		return unread(Attribute, err)
	}
	where, isFile := mesos.Path(setting)
	if !isFile {
		where = "--attributes"
	}
	source := Source{Name: Attribute, Version: VersionOf(file)}
	items, splitErr := mesos.Split(validText(string(file.Text)))
	for i := range items {
		items[i].Name = mesos.LabelName(items[i].Name, prefix)
	}
	if err := errors.Join(splitErr, mesos.CheckAttributes(items, prefix)); err != nil {
		source.Err, source.Invalid = fmt.Errorf("%s: %w", where, err), true
		return source
	}
	source.Facts = map[string]Fact{}
	for _, item := range items {
		source.Facts["attribute-"+item.Name] = Fact{Value: item.Value, Where: where}
	}
	return source
}

// unread is the source for a file that gave no text.
func unread(name string, err error) Source {
	_, unreachable := errors.AsType[*fs.PathError](err)
	return Source{Name: name, Err: err, Invalid: !unreachable || errors.Is(err, textfile.ErrTooLarge)}
}
