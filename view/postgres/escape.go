package postgres

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const hexPrefix = "\uFFFD"

// withoutNUL rewrites JSON text. An escaped backslash is matched first, so that `\\u0000` stays as it is.
var withoutNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`)

// encodeID leaves ordinary IDs as they are, so that queries and joins can use them.
func encodeID(id string) string {
	if strings.ContainsRune(id, 0) || strings.HasPrefix(id, hexPrefix) {
		return hexPrefix + hex.EncodeToString([]byte(id))
	}
	return id
}

func decodeID(stored string) string {
	if digits, ok := strings.CutPrefix(stored, hexPrefix); ok {
		if id, err := hex.DecodeString(digits); err == nil {
			return string(id)
		}
	}
	return stored
}

// encodeData returns JSON that jsonb accepts, and the original if that had to be changed.
func encodeData(data []byte) (queryable, exact []byte) {
	if !bytes.Contains(data, []byte(`\u0000`)) {
		return data, nil
	}
	return []byte(withoutNUL.Replace(string(data))), data
}
