package main_test

import (
	"context"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/email/emailtest"
)

// awaitPage waits until a dashboard's page has some texts, and returns it.
func awaitPage(t *testing.T, dashboard, path string, texts ...string) (page string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		page = (&service{addr: strings.TrimPrefix(dashboard, "http://")}).send(c, "GET "+path, "").body
		for _, text := range texts {
			assert.Contains(c, page, text)
		}
	})
	return page
}

// redriveMail presses the button on the poison page.
func redriveMail(t *testing.T, dashboard string) {
	t.Helper()
	id := regexp.MustCompile(`name="id" value="([^"]+)"`).FindStringSubmatch(awaitPage(t, dashboard, "/poison", `name="id"`))[1]
	response, err := http.PostForm(dashboard+"/poison/orders.email", url.Values{"id": {id}, "action": {"redrive"}})
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}

func TestOneDashboardServesSeveralServices(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "millrace")
	output, err := exec.Command("go", "build", "-buildvcs=false", raceFlag(), "-o", program, "../../framework/cmd/millrace").CombinedOutput()
	require.NoError(t, err, "%s", output)
	addr, err := testenv.FreeAddr()
	require.NoError(t, err)
	dashboard, amqpURL := "http://"+addr, rabbit.VHost(t)

	var mended atomic.Bool
	mail := emailtest.Start(t)
	mail.OnRecipient(func(context.Context, emailtest.Mail) emailtest.Reply {
		return map[bool]emailtest.Reply{false: 550, true: emailtest.Accept}[mended.Load()]
	})
	args := []string{"dashboard", "--addr", addr}
	start := func(module string) *service {
		s := serve(t, module, "AMQP_URL="+amqpURL, "SMTP_URL="+mail.URL(), "OTEL_SERVICE_NAME="+module+"-service",
			"OTEL_TRACES_EXPORTER=otlp", "OTEL_EXPORTER_OTLP_ENDPOINT="+dashboard, "OTEL_BSP_SCHEDULE_DELAY=50")
		args = append(args, "--store", module+"="+filepath.Join(s.Dir, "data", "shop.db"))
		return s
	}
	s := shop{orders: start("orders"), email: start("email")}
	console := command(t, args, "AMQP_URL="+amqpURL)
	console.Path = program
	require.NoError(t, console.Start())
	awaitPage(t, dashboard, "/subscriptions", "orders.email")

	ids := s.ship(t, "A", 1)
	awaitPage(t, dashboard, "/", "orders-service", "orders.email: 1 poisoned")
	events := awaitPage(t, dashboard, "/events?stream="+ids[0], "email poisoned", "email held")
	trace := regexp.MustCompile(`(?s)email poisoned.*?href="(/traces/\w+)"`).FindStringSubmatch(events)[1]
	awaitPage(t, dashboard, trace, "orders-service", "email-service", "send orders", "550")
	mended.Store(true)
	redriveMail(t, dashboard)
	awaitMails(t, mail, ids)
	console.stop(t)
}
