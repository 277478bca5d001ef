package state

import (
	"context"
	"fmt"
)

// checkSecretsAreFree refuses a given secret, or a file to deliver to, that is another token's.
func (s *session) checkSecretsAreFree(ctx context.Context, c *Change, delivered string) error {
	// Consul would refuse it too, but only once the token to be replaced is deleted.
	if holder, err := s.otherHolder(ctx, c, as[*token](c.want).secret); err != nil {
		return err
	} else if holder != "" {
		return fmt.Errorf("spec.secretFrom: that is the secret of the token %s. Give another, or name that token in spec.accessorID", holder)
	}
	// A Secret says whose it is. A file may hold the only copy of the operator's token.
	if _, isFile := s.Secrets.(Files); !isFile {
		return nil
	}
	holder, err := s.otherHolder(ctx, c, delivered)
	if err != nil || holder == "" {
		return err
	}
	// A renamed document keeps its file.
	if name := (ref{kind: kindToken, id: holder}).markName(); s.ledgers[""].pageOf(name).marks[name].Owner == s.Owner {
		return nil
	}
	return fmt.Errorf("spec.deliverTo: %s holds the secret of the token %s, which is not this owner's: remove it, or choose another file",
		s.Secrets.Target(c.Document), holder)
}

// otherHolder returns the accessor of the token with this secret, unless that is the change's own.
func (s *session) otherHolder(ctx context.Context, c *Change, secret string) (string, error) {
	if have := as[*token](c.have); secret == "" || have != nil && have.secret == secret {
		return "", nil
	}
	query := reading(ctx, "")
	query.Token = secret
	holder, _, err := s.Client.ACL().TokenReadSelf(query)
	if err != nil {
		return "", s.unlessAbsent(ctx, "asking whose a secret is", withoutSecret(err, secret))
	}
	if holder.AccessorID == c.ref.id {
		return "", nil
	}
	return holder.AccessorID, nil
}
