package lfx

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// maxString stays clear of 32,766 bytes, past which OpenSearch refuses the whole document.
const maxString = 32000

// mayNeedClipping reports whether a message has a stretch without a closing quote that could be too long a string.
func mayNeedClipping(message []byte) bool {
	for len(message) > maxString {
		end := bytes.LastIndexByte(message[:maxString], '"')
		for end > 0 && message[end-1] == '\\' {
			end = bytes.LastIndexByte(message[:end], '"')
		}
		if end <= 0 {
			return true
		}
		message = message[end:]
	}
	return false
}

// clipStrings rewrites a message with no string over maxString, and names the
// fields it clipped. Working on the JSON covers every field of every type.
func clipStrings(message []byte) ([]byte, []string, error) {
	var c clipper
	err := c.value(jx.DecodeBytes(message), "")
	return c.out.Bytes(), c.fields, err
}

type clipper struct {
	out    jx.Encoder
	fields []string
}

func (c *clipper) value(in *jx.Decoder, path string) error {
	switch in.Next() {
	case jx.Object:
		c.out.ObjStart()
		defer c.out.ObjEnd()
		return in.Obj(func(in *jx.Decoder, key string) error {
			c.out.FieldStart(key)
			return c.value(in, strings.TrimPrefix(path+"."+key, "."))
		})
	case jx.Array:
		c.out.ArrStart()
		defer c.out.ArrEnd()
		return in.Arr(func(in *jx.Decoder) error { return c.value(in, path) })
	case jx.String:
		text, err := in.StrBytes()
		c.out.ByteStr(c.clip(text, path))
		return err
	default:
		raw, err := in.Raw()
		c.out.Raw(raw)
		return err
	}
}

func (c *clipper) clip(text []byte, path string) []byte {
	if len(text) <= maxString {
		return text
	}
	if !slices.Contains(c.fields, path) {
		c.fields = append(c.fields, path)
	}
	end := maxString
	for end > maxString-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	// Half of an escaped template would leave its backslash in the index.
	if split := bytes.Index(text[end-2:min(end+2, len(text))], []byte(`\{{`)); split >= 0 && strings.HasPrefix(path, "indexing_config.") {
		end += split - 2
	}
	return text[:end]
}
