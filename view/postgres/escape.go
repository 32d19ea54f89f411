package postgres

import (
	"bytes"
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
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
func encodeData(data []byte) (queryable, exact pgtype.Text) {
	if !bytes.Contains(data, []byte(`\u0000`)) {
		return text(data), text(nil)
	}
	return pgtype.Text{String: withoutNUL.Replace(string(data)), Valid: true}, text(data)
}

// text makes NULL of nil.
func text(data []byte) pgtype.Text { return pgtype.Text{String: string(data), Valid: data != nil} }
