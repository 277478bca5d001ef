package query

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// The two halves of tag:key=K,value=V.
const (
	compactTag   = "tag:key"
	compactValue = ",value="
)

// pair is one key=value. Only compactTag has a second value.
type pair struct {
	key, value, second string
	// name is how errors refer to it.
	name string
}

var keyLike = regexp.MustCompile(`^[A-Za-z_:.-]{1,24}$`)

// scan splits a string as Consul does, except that a key may be repeated and a
// value may hold an equals sign without quotes.
func scan(text string) ([]pair, error) {
	var pairs []pair
	s := scanner{text}
	for s.skipSpace(); s.rest != ""; s.skipSpace() {
		p := pair{name: fmt.Sprintf("word %d", len(pairs)+1)}
		var err error
		if p.key, err = s.word("="); err != nil {
			return nil, fmt.Errorf("%s %w", p.name, err)
		}
		if s.skipSpace(); p.key == "" || !s.take("=") {
			return nil, fmt.Errorf("%s is not key=value: put a value that has spaces in double quotes", p.name)
		}
		// What follows a credential may be the rest of it.
		if keyLike.MatchString(p.key) && (len(pairs) == 0 || !isCredential(pairs[len(pairs)-1].key)) || isKey(p.key) {
			p.name = p.key
		}
		if err := s.values(&p); err != nil {
			return nil, fmt.Errorf("%s %w", p.name, err)
		}
		pairs = append(pairs, p)
	}
	return pairs, nil
}

type scanner struct{ rest string }

func (s *scanner) values(p *pair) (err error) {
	if p.key != compactTag {
		p.value, err = s.value("")
		return err
	}
	if p.value, err = s.value(compactValue); err != nil {
		return err
	}
	if !s.take(compactValue) {
		return errors.New("has no value: write tag:key=KEY,value=VALUE")
	}
	p.second, err = s.value("")
	return err
}

func (s *scanner) value(stop string) (string, error) {
	spaced := s.skipSpace()
	quoted := strings.HasPrefix(s.rest, `"`)
	value, err := s.word(stop)
	// In "a= b=c", as an unset variable leaves it, b=c is no value of a's.
	if err == nil && !quoted && (value == "" || spaced && strings.Contains(value, "=")) {
		return "", errors.New("has no value")
	}
	return value, err
}

// word reads a quoted string, or else up to a space or stop.
func (s *scanner) word(stop string) (string, error) {
	if strings.HasPrefix(s.rest, `"`) {
		quoted, err := strconv.QuotedPrefix(s.rest)
		if err != nil {
			return "", errors.New(`has an open quote or a bad escape: inside double quotes, write \" and \\`)
		}
		s.rest = s.rest[len(quoted):]
		return strconv.Unquote(quoted)
	}
	word := s.rest
	if end := strings.IndexFunc(word, unicode.IsSpace); end >= 0 {
		word = word[:end]
	}
	if stop != "" {
		word, _, _ = strings.Cut(word, stop)
	}
	s.rest = s.rest[len(word):]
	return word, nil
}

func (s *scanner) take(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *scanner) skipSpace() bool {
	before := len(s.rest)
	s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace)
	return len(s.rest) < before
}
