package authmethod

import (
	"context"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/legate-k8s/legate/internal/contract"
)

const (
	// lastingLife is near the most that the TokenRequest API takes.
	lastingLife = 100 * 365 * 24 * time.Hour
	// lastingEnough tells such a token from one that the API server cut short.
	lastingEnough = lastingLife / 2
)

// signingAlgorithms are those that Kubernetes signs with.
var signingAlgorithms = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}

// claims is what a service account token says of itself. Only a login verifies it.
type claims struct {
	identity        tokenIdentity
	issued, expires time.Time
}

type tokenIdentity struct{ issuer, keyID, subject, accountUID string }

// readClaims returns zero claims for what is not a token.
func readClaims(token string) claims {
	parsed, err := jwt.ParseSigned(token, signingAlgorithms)
	if err != nil {
		return claims{}
	}
	var body struct {
		jwt.Claims
		Kubernetes struct {
			ServiceAccount struct {
				UID string `json:"uid"`
			} `json:"serviceaccount"`
		} `json:"kubernetes.io"`
	}
	if err := parsed.UnsafeClaimsWithoutVerification(&body); err != nil {
		return claims{}
	}
	return claims{
		identity: tokenIdentity{body.Issuer, parsed.Headers[0].KeyID, body.Subject, body.Kubernetes.ServiceAccount.UID},
		issued:   body.IssuedAt.Time(), expires: body.Expiry.Time(),
	}
}

func (c claims) life() time.Duration { return c.expires.Sub(c.issued) }

// due reports whether a reviewer's token is to be replaced for its age.
func (o *Options) due(token claims, now time.Time) bool {
	if o.ReviewerTTL == 0 {
		return token.expires.Sub(now) < lastingEnough
	}
	return now.Sub(token.issued) >= min(o.ReviewerRefresh, token.life()/2)
}

// mayKeep reports whether the stored token is as good as a fresh one, so that the method need not be written.
func (o *Options) mayKeep(stored, fresh claims, now time.Time) bool {
	return stored.identity == fresh.identity && !o.due(stored, now) && stored.life() <= fresh.life()+time.Minute
}

// reviewerTokens returns the tokens to try, the preferred one first.
func (p *pass) reviewerTokens(ctx context.Context, stored string) ([]string, error) {
	life := p.ReviewerTTL
	if life == 0 {
		life = lastingLife
	}
	fresh, err := p.mint(ctx, reviewerName(p.cluster), life)
	if err != nil {
		return nil, err
	}
	if fresh != "" && p.ReviewerTTL == 0 && readClaims(fresh).life() < lastingEnough {
		fresh, err = p.secretToken(ctx)
		return []string{fresh}, err
	}
	if p.mayKeep(readClaims(stored), readClaims(fresh), time.Now()) {
		return []string{stored, fresh}, nil
	}
	return []string{fresh}, nil
}

func reviewerSecretName(cluster contract.Cluster) string { return reviewerName(cluster) + "-token" }

// secretToken gets a token without expiry from an API server that caps the life of requested ones.
func (p *pass) secretToken(ctx context.Context) (string, error) {
	secrets := p.Kube.Client.CoreV1().Secrets(p.Kube.Namespace)
	want := &corev1.Secret{ObjectMeta: labelled(reviewerSecretName(p.cluster)), Type: corev1.SecretTypeServiceAccountToken}
	want.Annotations = map[string]string{corev1.ServiceAccountNameKey: reviewerName(p.cluster)}

	secret, err := ensure(ctx, p, "Secret", secrets, want)
	if err == nil && !p.DryRun {
		err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (done bool, err error) {
			secret, err = secrets.Get(ctx, want.Name, metav1.GetOptions{})
			return err == nil && len(secret.Data[corev1.ServiceAccountTokenKey]) > 0, err
		})
	}
	if err != nil {
		return "", fmt.Errorf("this cluster caps the life of tokens, so a reviewer's token that lasts must come from the Secret %s/%s, "+
			"which kube-controller-manager fills: %w. Or use -watch, which refreshes a short-lived one", p.Kube.Namespace, want.Name, err)
	}
	return string(secret.Data[corev1.ServiceAccountTokenKey]), nil
}
