package features

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/internal/parse/mesos"
)

// ReadAttributes reads a Mesos attributes setting. Each name must make a label
// key when put after prefix.
func ReadAttributes(files fs.FS, setting, prefix string) facts.Source {
	text, err := mesos.Read(files, setting)
	if err != nil {
		return facts.Unread(facts.Attribute, err)
	}
	where, isFile := mesos.Path(setting)
	if !isFile {
		where = "--attributes"
	}
	source := facts.Source{Name: facts.Attribute, Version: facts.VersionOf([]byte(text))}
	items, splitErr := mesos.Split(validText(text))
	for i := range items {
		items[i].Name = mesos.LabelName(items[i].Name, prefix)
	}
	if err := errors.Join(splitErr, mesos.CheckAttributes(items, prefix)); err != nil {
		source.Err, source.Invalid = fmt.Errorf("%s: %w", where, err), true
		return source
	}
	source.Facts = map[string]facts.Fact{}
	for _, item := range items {
		source.Facts["attribute-"+item.Name] = facts.Fact{Value: item.Value, Where: where}
	}
	return source
}
