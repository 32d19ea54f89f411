package opensearch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const (
	gcDeletes = "index.gc_deletes"
	// defaultGCDeletes is how long a deleted document's version is kept, to refuse late writes. Each costs heap meanwhile.
	defaultGCDeletes = `"5m"`
)

// definition is a declared mapping and settings.
type definition struct {
	Mappings json.RawMessage            `json:"mappings"`
	Settings map[string]json.RawMessage `json:"settings"`
	// hash is the same for definitions that differ only in spacing, in key order or in how settings are spelled.
	// It is part of an index's name: computing it in another way would reindex every program.
	hash string
}

func newDefinition(mappings, settings string) (definition, error) {
	d := definition{Settings: map[string]json.RawMessage{}}
	var err error
	if d.Mappings, err = canonical(mappings, "mappings"); err != nil {
		return d, fmt.Errorf("Config.Mappings: %w", err)
	}
	nested, err := canonical(settings, "settings")
	if err != nil {
		return d, fmt.Errorf("Config.Settings: %w", err)
	}
	d.flatten("", nested)
	text, err := json.Marshal(d)
	sum := sha256.Sum256(text)
	d.hash = hex.EncodeToString(sum[:4])
	if d.Settings[gcDeletes] == nil {
		d.Settings[gcDeletes] = json.RawMessage(defaultGCDeletes)
	}
	return d, err
}

// canonical returns a JSON object with sorted keys and no spaces. It takes it out of an object that has only
// the key wrapper, as the body of a request to create an index does.
func canonical(text, wrapper string) (json.RawMessage, error) {
	text = cmp.Or(strings.TrimSpace(text), "{}")
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var object map[string]any // its shape is OpenSearch's to judge
	if decoder.Decode(&object) != nil || object == nil {
		return nil, errors.New("it must be a JSON object")
	}
	if inner, ok := object[wrapper].(map[string]any); ok && len(object) == 1 {
		object = inner
	}
	if object["mappings"] != nil || object["settings"] != nil {
		return nil, errors.New(`give "mappings" in Config.Mappings and "settings" in Config.Settings`)
	}
	return json.Marshal(object)
}

// flatten adds settings in the form that OpenSearch keeps: dotted names that start with "index.", and strings.
func (d definition) flatten(name string, value json.RawMessage) {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) == nil {
		for key, inner := range object {
			d.flatten(name+"."+key, inner)
		}
		return
	}
	if value[0] != '"' && value[0] != '[' {
		value = json.RawMessage(`"` + string(value) + `"`)
	}
	d.Settings["index."+strings.TrimPrefix(name[1:], "index.")] = value
}
