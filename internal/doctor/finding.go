package doctor

import (
	"fmt"

	"github.com/legate-k8s/legate/internal/consul"
)

// finding is what a check returns. The zero value is no verdict, and never shows as a tick.
type finding struct {
	status  Status
	cause   *Cause
	details []string
}

func ok(format string, args ...any) finding {
	return finding{status: OK, details: []string{fmt.Sprintf(format, args...)}}
}

func unchecked(format string, args ...any) finding {
	return finding{status: Unchecked, details: []string{fmt.Sprintf(format, args...)}}
}

func unused(why string) finding { return finding{status: Unused, details: []string{why}} }

func (c *Cause) because(format string, args ...any) finding {
	return c.with(fmt.Sprintf(format, args...))
}

func (c *Cause) with(details ...string) finding {
	return finding{status: Failed, cause: c, details: details}
}

// diagnosed fails in the words that client-acl-init has for the same error.
func diagnosed(subject string, err error) finding {
	problem := consul.Diagnose(err)
	cause := &Cause{Code: string(problem.Class), Message: problem.Cause, Fix: problem.Fix}
	return cause.because("%s: %v", subject, problem.Err)
}

var severity = map[Status]int{Unused: 1, OK: 2, Unchecked: 3, Failed: 4}

// worst merges the findings on several servers or namespaces. It keeps the
// details of those as bad as the worst, and the first cause.
func worst(findings ...finding) finding {
	var merged finding
	for _, f := range findings {
		switch {
		case severity[f.status] > severity[merged.status]:
			merged = finding{status: f.status, cause: f.cause, details: append([]string(nil), f.details...)}
		case f.status == merged.status:
			merged.details = append(merged.details, f.details...)
		}
	}
	return merged
}

func (f finding) and(details ...string) finding {
	f.details = append(f.details, details...)
	return f
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
