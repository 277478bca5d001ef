package webhook

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	errNotList           = errors.New("it must be a list")
	errTooManyContainers = fmt.Errorf("the limit is %d containers", maxContainers)
)

// The API server has already dealt with duplicates and bad UTF-8, and looking
// for them again is slow.
var decodeOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// decode fills target as far as it gets. Its error names the field at fault.
func decode[T any](data []byte, target *T) error {
	err := json.Unmarshal(data, target, decodeOptions)
	if err == nil {
		return nil
	}
	if syntax := new(jsontext.SyntacticError); errors.As(err, &syntax) {
		return fmt.Errorf("it is not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	semantic := new(json.SemanticError)
	if !errors.As(err, &semantic) {
		return err
	}
	field := fieldName(semantic.JSONPointer)
	if errors.Is(err, errNotList) || errors.Is(err, errTooManyContainers) {
		return fmt.Errorf("%s: %w", field, semantic.Err)
	}
	return fmt.Errorf("%s: it must be %s", field, describe(semantic.GoType))
}

// fieldName turns /spec/containers/0 into spec.containers[0].
func fieldName(pointer jsontext.Pointer) string {
	var name strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			name.WriteString("[" + token + "]")
		} else {
			name.WriteString("." + clip(token))
		}
	}
	if name.Len() == 0 {
		return "the document"
	}
	return strings.TrimPrefix(name.String(), ".")
}

func describe(goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.String:
		return "text: put it in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int32, reflect.Int64:
		return "a whole number, without quotes"
	case reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

// clip keeps a user's text short enough to quote in a message or a log.
func clip(text string) string {
	const longest = 120
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "..."
}
