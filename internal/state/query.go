package state

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

const templateType = "name_prefix_match"

type query struct{ *api.PreparedQueryDefinition }

// Consul finds a query by its name in any letter case.
func (q *query) ref() ref { return ref{kind: kindQuery, id: strings.ToLower(q.Name)} }

func (q *query) fields() (f fields) {
	f.text("name", q.Name)
	f.text("template.type", q.Template.Type)
	f.text("template.regexp", q.Template.Regexp)
	f.flag("template.removeEmptyTags", q.Template.RemoveEmptyTags)
	f.text("service.name", q.Service.Service)
	f.list("service.tags", q.Service.Tags)
	f.pairs("service.nodeMeta", q.Service.NodeMeta)
	f.pairs("service.serviceMeta", q.Service.ServiceMeta)
	f.flag("service.onlyPassing", q.Service.OnlyPassing)
	f.list("service.ignoreCheckIDs", q.Service.IgnoreCheckIDs)
	f.text("service.near", q.Service.Near)
	f.flag("service.connect", q.Service.Connect)
	f.number("service.failover.nearestN", q.Service.Failover.NearestN)
	f.list("service.failover.datacenters", q.Service.Failover.Datacenters)
	f.text("dnsTTL", q.DNS.TTL)
	// These cannot be declared, but an update would erase them.
	f.number("service.failover.targets", len(q.Service.Failover.Targets))
	f.text("service.samenessGroup", q.Service.SamenessGroup)
	f.text("session", q.Session)
	f.flag("token", q.Token != "")
	return f
}

func (d *Document) compileQuery(spec *v1alpha1.PreparedQuerySpec) *query {
	name := d.Object.GetName()
	if spec.Name != nil {
		name = *spec.Name
	}
	if name != "" || spec.Template == nil {
		d.checkName("spec.name", name, catalogName)
	}
	service := &spec.Service
	q := &query{&api.PreparedQueryDefinition{Name: name, DNS: api.QueryDNSOptions{TTL: spec.DNSTTL}, Service: api.ServiceQuery{
		Service: service.Name, Tags: service.Tags, NodeMeta: service.NodeMeta, ServiceMeta: service.ServiceMeta,
		OnlyPassing: service.OnlyPassing, IgnoreCheckIDs: service.IgnoreCheckIDs, Near: service.Near, Connect: service.Connect,
		Failover: api.QueryFailoverOptions{NearestN: int(service.Failover.NearestN), Datacenters: service.Failover.Datacenters},
	}}}
	if service.Name == "" {
		d.fault("spec.service.name", "is missing")
	}
	d.duration("spec.dnsTTL", spec.DNSTTL, 0, 0)
	d.checkMeta("spec.service.nodeMeta", service.NodeMeta)
	d.checkMeta("spec.service.serviceMeta", service.ServiceMeta)

	groups := -1
	if template := spec.Template; template != nil {
		q.Template = api.QueryTemplate{Type: templateType, Regexp: template.Regexp, RemoveEmptyTags: template.RemoveEmptyTags}
		if template.Type != "" && template.Type != templateType {
			d.fault("spec.template.type", "is %q: Consul has only %s", template.Type, templateType)
		}
		pattern, err := regexp.Compile(template.Regexp)
		if err != nil {
			d.fault("spec.template.regexp", "cannot be used: %v", err)
			return q
		}
		groups = pattern.NumSubexp()
	}
	d.checkInterpolations("spec.service.name", groups, service.Name)
	d.checkInterpolations("spec.service.near", groups, service.Near)
	d.checkInterpolations("spec.service.tags", groups, service.Tags...)
	d.checkInterpolations("spec.service.ignoreCheckIDs", groups, service.IgnoreCheckIDs...)
	d.checkInterpolations("spec.service.failover.datacenters", groups, service.Failover.Datacenters...)
	d.checkInterpolations("spec.service.nodeMeta", groups, slices.Sorted(maps.Values(service.NodeMeta))...)
	d.checkInterpolations("spec.service.serviceMeta", groups, slices.Sorted(maps.Values(service.ServiceMeta))...)
	return q
}

var interpolation = regexp.MustCompile(`^\s*(?:name\.(?:full|prefix|suffix)|agent\.segment|match\(\s*([0-9]{1,4})\s*\))\s*\}`)

// checkInterpolations takes the number of the regexp's groups, or -1 without a template.
func (d *Document) checkInterpolations(path string, groups int, texts ...string) {
	for _, text := range texts {
		for _, rest := range strings.Split(text, "${")[1:] {
			match := interpolation.FindStringSubmatch(rest)
			if groups < 0 {
				d.fault(path, "has %q, but only a template fills in ${...}: add spec.template", text)
			} else if match == nil {
				d.fault(path, "has %q: use ${name.full}, ${name.prefix}, ${name.suffix}, ${agent.segment} or ${match(N)}", text)
			} else if n, _ := strconv.Atoi(match[1]); n > groups {
				d.fault(path, "has %q, but spec.template.regexp has no group %d", text, n)
			}
		}
	}
}

func (s *session) readQueries(ctx context.Context, changes []*Change) error {
	list, meta, err := s.Client.PreparedQuery().List(reading(ctx, ""))
	if err != nil {
		return failed("listing the prepared queries", err)
	}
	found := map[ref]*query{}
	for _, definition := range list {
		if q := (&query{definition}); q.Name != "" || q.Template.Type != "" {
			found[q.ref()] = q
		}
	}
	for _, c := range changes {
		if q := found[c.ref]; q != nil {
			c.have, c.ID = q, q.ID
		} else if meta.ResultsFilteredByACLs {
			c.Err = hidden(`read on query_prefix ""`)
		}
	}
	return nil
}

func (s *session) writeQuery(ctx context.Context, c *Change) error {
	reread := func() (resource, error) {
		now := &Change{ref: c.ref}
		err := s.readQueries(ctx, []*Change{now})
		return now.have, err
	}
	return s.writeMarked(ctx, c, reread, func() (err error) {
		queries := s.Client.PreparedQuery()
		switch c.Action {
		case Create:
			c.ID, _, err = queries.Create(as[*query](c.want).PreparedQueryDefinition, writing(ctx))
		case Update:
			definition := *as[*query](c.want).PreparedQueryDefinition
			definition.ID = c.ID
			_, err = queries.Update(&definition, writing(ctx))
		default:
			_, err = queries.Delete(c.ID, writing(ctx))
		}
		return failed("writing", err)
	})
}
