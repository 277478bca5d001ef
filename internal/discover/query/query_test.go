package query

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEachFormOfManyTagsMeansTheSame(t *testing.T) {
	for _, text := range []string{
		"provider=aws tag_key=role tag_value=consul tag_key=env tag_value=prod",
		"provider=aws tag:key=role,value=consul tag:key=env,value=prod",
		`provider=aws tag:key="role",value="consul" tag_key=env tag_value=prod`,
		"tag_value=consul tag_key=role tag_value=prod tag_key=env provider=aws",
		"\ufeff provider = aws\r\n\t\"tag_key\"=\"role\" tag_value= consul tag_key=env tag_value=prod region=\"\"\r\n",
		"provider=azure tag_name=role tag_value=consul tag_name=env tag_value=prod",
		"provider=gce label=role=consul label_key=env label_value=prod",
	} {
		q, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, []Tag{{"role", "consul"}, {"env", "prod"}}, q.Tags, text)
	}
}

func TestGCEsTagValueIsANetworkTag(t *testing.T) {
	q, err := Parse("provider=gce project_name=p tag_value=auto-join tag_value=cluster-a label=env=prod")
	require.NoError(t, err)
	assert.Equal(t, []string{"auto-join", "cluster-a"}, q.NetworkTags)
	assert.Equal(t, []Tag{{"env", "prod"}}, q.Tags)
}

func TestWhatCouldMatchTooMuchIsRefused(t *testing.T) {
	const aws = "provider=aws tag_key=a tag_value=b "
	for text, says := range map[string]string{
		"":                                                "provider is missing",
		"provider=digitalocean tag_name=a":                "exec=PROGRAM",
		"provider=aws region=r":                           "there is no filter",
		"provider=aws vpc_id=v":                           "there is no filter",
		"provider=gce project_name=p":                     "there is no filter",
		"provider=azure resource_group=g":                 "there is no filter",
		"provider=k8s namespace=consul":                   "there is no filter",
		"provider=k8s field_selector=,":                   "there is no filter",
		`provider=k8s label_selector=" "`:                 "empty filter",
		`provider=aws tag_key=a tag_value=""`:             "empty filter",
		"provider=gce label=env=":                         "empty filter",
		aws + `vpc_id=""`:                                 "empty filter",
		aws + `service=ecs ecs_cluster=""`:                "empty filter",
		aws + `service=ecs ecs_family=""`:                 "empty filter",
		`provider=gce tag_value=a zone_pattern=""`:        "empty filter",
		`provider=azure resource_group=""`:                "empty filter",
		`provider=azure vm_scale_set=""`:                  "empty filter",
		"provider=aws tag_key= tag_value=b":               "tag_key has no value",
		aws + "tag_key=c":                                 "2 keys for 1 values",
		aws + "tag:key=c":                                 "tag:key=KEY,value=VALUE",
		aws + "vpc=v":                                     "vpc is not a key of provider=aws: the nearest is vpc_id",
		aws + "zone_pattern=z":                            "zone_pattern is not a key of provider=aws",
		aws + "region=a region=b":                         "region is given twice",
		aws + "provider=gce":                              "provider is given twice",
		aws + "addr_type=public":                          "addr_type must be",
		aws + "ecs_cluster=c":                             "need service=ecs",
		aws + "service=ecs vpc_id=v":                      "remove addr_type and vpc_id",
		aws + "access_key_id=k":                           "incomplete",
		aws + "production":                                "word 4 is not key=value",
		aws + `region="r`:                                 "open quote",
		aws + "endpoint=ftp://a.test":                     "endpoint must be like",
		"provider=gce tag_value=a endpoint=http://a.test": "must use https://",
		"provider=gce tag_value=a zone_pattern=(":         "not a regular expression",
		"provider=azure vm_scale_set=s":                   "needs resource_group",
		"provider=k8s label=app=a,b":                      "not a Kubernetes label",
		"provider=k8s label=a=b host_network=maybe":       "true or false",
		"provider=srv domain=a.test":                      "needs service and domain",
		"exec= ":                                          "names no program",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, says, text)
	}
}

func TestEveryListedKeyCanBeSet(t *testing.T) {
	for name, p := range providers {
		for _, key := range p.keys {
			if _, err := Parse("provider=" + name + " " + key + "=true"); err != nil {
				assert.NotContains(t, err.Error(), "is not a key")
			}
		}
	}
}

func TestCredentialsAreNeverShown(t *testing.T) {
	const aws = "provider=aws tag_key=a tag_value=b "
	for _, text := range []string{
		aws + "access_key_id=hunter secret_access_key=hunter session_token=hunter",
		aws + "secret_access_key=two hunter",
		aws + "secret_access_key=two hunter=",
		aws + "secret_access_key=two hunter=x",
		aws + `secret_access_key="hunter`,
		aws + "secret_acess_key=hunter",
		aws + "endpoint=https://user:hunter@a.test",
		aws + "endpoint=https://a.test/?key=hunter",
		"exec=servers --password hunter",
		"exec=PASSWORD=hunter servers",
	} {
		q, err := Parse(text)
		assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %v", q, err), "hunter", text)
	}
}

func TestAnyTagSurvivesQuoting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(a|,value=|"|\\| |=){1,6}`)).Filter(func(s string) bool { return strings.TrimSpace(s) != "" })
		tag := Tag{text.Draw(t, "key"), text.Draw(t, "value")}
		form := rapid.SampledFrom([]string{"provider=aws tag_key=%s tag_value=%s", "provider=aws tag:key=%s,value=%s"}).Draw(t, "form")
		q, err := Parse(fmt.Sprintf(form, strconv.Quote(tag.Key), strconv.Quote(tag.Value)))
		require.NoError(t, err)
		require.Equal(t, []Tag{tag}, q.Tags)
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`provider=aws tag:key="a b",value=c tag_key=d tag_value=e endpoint=localhost:1`,
		"provider=gce tag_value=a label=b=c zone_pattern=us-.*",
		"provider=azure resource_group=g vm_scale_set=s",
		`provider=k8s label_selector="a in (b)" field_selector=c=d host_network=true`,
		"provider=srv service=a domain=b", "exec=a b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "Qz7pXw9vLk"
		if !strings.Contains(text, secret) && !strings.Contains(text, `"`) {
			// With a key between them, the secret cannot be taken for the text's last value.
			q, err := Parse(text + " region=r secret_access_key=" + secret)
			require.NotContains(t, fmt.Sprint(q, err), secret)
		}
		q, err := Parse(text)
		if err != nil || q.Provider == Exec || q.Secret != "" || strings.Contains(q.String(), hidden) {
			return
		}
		filters := len(q.Tags) + len(q.NetworkTags) + len(q.LabelSelectors) + len(q.FieldSelectors) + len(q.ScaleSet) + len(q.Domain)
		require.Positive(t, filters)
		again, err := Parse(q.String())
		require.NoError(t, err)
		require.Equal(t, q, again, "what is shown means the same")
	})
}
