package postgres

import (
	"database/sql/driver"
	"encoding/base64"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/store"
)

// maxID is also the longest ID that OpenSearch takes.
const maxID = 512

// ID returns the ID of the row that has this primary key, given in the key's order. Use it on a foreign key to
// name a parent. It returns "", which means no parent, if a part is NULL or the only part is an empty string.
//
// A number, a UUID and most other text are their own ID. Bytes that a KV key cannot hold are escaped as =xx,
// the parts of a composite key are joined by dots, and an ID of over 512 bytes ends in a hash.
func ID(key ...any) string {
	if len(key) == 0 || len(key) == 1 && key[0] == "" {
		return ""
	}
	parts := make([]string, len(key))
	for i, value := range key {
		text, ok := keyText(value)
		if !ok {
			return ""
		}
		parts[i] = text
	}
	return joinID(parts)
}

// keyText spells a value as codec.text spells the column that it was decoded from. It reports false for NULL.
func keyText(value any) (string, bool) {
	v := reflect.ValueOf(value)
	if !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil() {
		return "", false
	}
	switch value := value.(type) {
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano), true
	case []byte:
		return base64.StdEncoding.EncodeToString(value), true
	case driver.Valuer:
		if plain, err := value.Value(); err == nil {
			return keyText(plain)
		}
	}
	switch {
	case v.Kind() == reflect.Pointer:
		return keyText(v.Elem().Interface())
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	}
	return fmt.Sprint(value), true
}

// joinID gives different keys of one table different IDs: only an escaped ID holds '='.
func joinID(parts []string) string {
	if len(parts) == 1 && len(parts[0]) <= maxID && store.ValidKey(parts[0]) && !strings.Contains(parts[0], "=") {
		return parts[0]
	}
	tokens := make([]string, len(parts))
	for i, text := range parts {
		tokens[i] = store.Token(text)
	}
	id := strings.Join(tokens, ".")
	if len(id) > maxID {
		return store.Token(id)
	}
	return id
}
