package state

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/schollz/progressbar/v3"
)

// Command is one run of legate plan or legate apply.
type Command struct {
	Connector *Connector
	// Options needs no Client, Datacenter or Secrets.
	Options   Options
	Documents []*Document
	// Out gets the plan and the result, and Log gets progress.
	Out, Log io.Writer
	// Terminal says that Log can redraw a line.
	Terminal bool
}

// Plan prints the plan and returns it.
func (c *Command) Plan(ctx context.Context) (*Plan, error) {
	client, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	options := c.Options
	options.Client, options.Datacenter, options.Secrets = client, c.Connector.Datacenter(), Files{}
	plan, err := NewPlan(ctx, options, c.Documents)
	if err != nil {
		return nil, err
	}
	return plan, plan.Print(c.Out)
}

// maxPlans bounds the race with other writers: owners share the pages of marks,
// and a monitor writes to the checks.
const maxPlans = 10

// Apply plans and writes, and plans again if Consul changed in between.
func (c *Command) Apply(ctx context.Context) error {
	written := 0
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval = 100 * time.Millisecond
	plan, err := backoff.Retry(ctx, func() (*Plan, error) {
		plan, err := c.Plan(ctx)
		if err == nil {
			err = c.write(ctx, plan, &written)
		}
		if err != nil && !Stale(err) {
			err = backoff.Permanent(err)
		}
		return plan, err
	}, backoff.WithBackOff(pause), backoff.WithMaxTries(maxPlans), backoff.WithNotify(func(error, time.Duration) {
		fmt.Fprintln(c.Log, "Consul changed meanwhile, so the plan is made again.")
	}))
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("interrupted after %s. The next apply makes the rest", count(written, "change"))
	case err != nil && written == 0 && (plan == nil || plan.session.stopped == nil):
		return fmt.Errorf("%w\nNothing was written", err)
	case err != nil:
		return fmt.Errorf("%w\nStopped after %s. The next apply makes the rest", err, count(written, "change"))
	case written > 0:
		fmt.Fprintf(c.Out, "Applied %s.\n", count(written, "change"))
	}
	c.sayWhoChecks(plan)
	return nil
}

func (c *Command) write(ctx context.Context, plan *Plan, written *int) error {
	total := len(plan.filter(func(c *Change) bool { return c.Action != Keep }))
	if total == 0 || plan.Err() != nil {
		return plan.Apply(ctx, nil)
	}
	if c.Terminal {
		bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(c.Log), progressbar.OptionSetDescription("Applying"),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		defer func() { _ = bar.Clear() }()
		return plan.Apply(ctx, func(*Change) { *written++; _ = bar.Add(1) })
	}
	// A log gets up to twenty lines.
	done, step := 0, (total+19)/20
	return plan.Apply(ctx, func(change *Change) {
		*written++
		if done++; done%step == 0 || done == total {
			fmt.Fprintf(c.Log, "[%d/%d] %s %s\n", done, total, change.Action, change.Source)
		}
	})
}

func (c *Command) sayWhoChecks(plan *Plan) {
	var ours, esms int
	for _, change := range plan.Changes {
		if n, esm := plan.Checks(change); esm {
			esms += n
		} else {
			ours += n
		}
	}
	if ours > 0 {
		fmt.Fprintf(c.Out, "Consul does not run the checks of external services. Nothing will run the %s declared here "+
			"unless this is running: legate monitor --owner %s\n", count(ours, "check"), c.Options.Owner)
	}
	if esms > 0 {
		fmt.Fprintf(c.Out, "Left to consul-esm, by the node meta %s=true: %s.\n", esmMeta, count(esms, "check"))
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
