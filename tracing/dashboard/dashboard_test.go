package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/sqlite"
	"github.com/millrace/millrace/tracing/dashboard"
)

// step is an event whose handler fails with Fail, until the site is mended.
type step struct {
	Name string `json:"name"`
	Fail string `json:"fail,omitempty"`
}

func (step) EventType() string { return "order.stepped" }

func (step) EventKey() string { return "plain" }

type order struct{}

func (*order) Apply(framework.Event) {}

// site is an app with a dashboard, and a client of that.
type site struct {
	t        *testing.T
	url      string
	logFile  string
	repo     *framework.Repository[order]
	operator *framework.Operator
	publish  func(...framework.Event) error

	mu      sync.Mutex
	mended  bool
	handled []string
}

func (s *site) handle(_ context.Context, e step) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.Fail == "later" && !s.mended:
		return framework.RetryAfter(time.Hour, errors.New("not now"))
	case e.Fail != "" && !s.mended:
		return framework.Permanent(errors.New(e.Fail))
	}
	s.handled = append(s.handled, e.Name)
	return nil
}

func (s *site) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mended = true
}

func (s *site) awaitHandled(want ...string) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.ElementsMatch(c, want, s.handled)
	})
}

func open(t *testing.T, config dashboard.Config, mail ...framework.SubscribeOption) *site {
	t.Helper()
	s := &site{t: t, logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(s.logFile)
	require.NoError(t, err)
	config.Addr = "127.0.0.1:0"
	topic := framework.Fanout("orders", step{})
	nothing := func(*site, context.Context, framework.Tx) error { return nil }
	var d *dashboard.Dashboard
	var publisher *framework.Publisher
	app, err := framework.New("shop", sqlite.Module(filepath.Join(t.TempDir(), "app.db")), embedded.Module(), dashboard.Module(config),
		framework.Logger(slog.New(slog.NewTextHandler(log, nil))), fx.Supply(s), fx.Populate(&d, &s.repo, &s.operator, &publisher),
		fx.Provide(func() trace.TracerProvider { return sdktrace.NewTracerProvider() }),
		framework.Aggregate[order](topic, "order"),
		framework.Subscribe(topic, "mail", append(mail, framework.On((*site).handle))...),
		framework.Subscribe(topic, "sales", framework.Projection(nothing),
			framework.OnTxFunc(func(context.Context, framework.Tx, step) error { return nil })))
	require.NoError(t, err)
	require.NoError(t, app.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, errors.Join(app.Stop(context.Background()), log.Close())) })
	s.url = d.URL()
	s.publish = func(events ...framework.Event) error { return publisher.Publish(t.Context(), topic, events...) }
	return s
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}

type reply struct {
	status int
	header http.Header
	html   string
}

// text is what a reader sees, with single spaces.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(r.html, " "))), " ")
}

// find returns the first group of a pattern in the page.
func (r reply) find(t *testing.T, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.html)
	require.NotNil(t, match, "%s is not in %s", pattern, r.html)
	return html.UnescapeString(match[1])
}

// send follows no redirect. headers are pairs of names and values.
func (s *site) send(t require.TestingT, method, path string, body io.Reader, headers ...string) reply {
	request, err := http.NewRequest(method, s.url+path, body)
	require.NoError(t, err)
	request.Close = true
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(text)}
}

func (s *site) post(path string, form url.Values, headers ...string) reply {
	return s.send(s.t, http.MethodPost, path, strings.NewReader(form.Encode()), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// act posts a form, and returns the page that it leads to.
func (s *site) act(path string, form url.Values) reply {
	s.t.Helper()
	done := s.post(path, form)
	require.Equal(s.t, http.StatusSeeOther, done.status, done.text())
	return s.see(done.header.Get("Location"))
}

// see waits until a page shows some texts.
func (s *site) see(path string, texts ...string) (page reply) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		page = s.send(c, http.MethodGet, path, nil)
		require.Equal(c, http.StatusOK, page.status, page.text())
		for _, text := range texts {
			assert.Contains(c, page.text(), text)
		}
	})
	return page
}

func (s *site) place(id string, steps ...framework.Event) {
	require.NoError(s.t, s.repo.Create(s.t.Context(), id, steps...))
}

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	s.see("/", "All subscriptions are healthy", "tracing.Module()")
	s.see("/traces", "No traces yet")
	s.see("/traces?q=A-1", "No trace matches")
	s.see("/events", "The log is empty")
	s.see("/events?stream=A-1", "No stream has this id")
	s.see("/poison", "Nothing is poisoned")
	s.see("/subscriptions/orders.mail", "No key is held")
	for path, status := range map[string]int{
		"/traces/4bf92f3577b34da6a3ce929d0e0e4736": 404, "/subscriptions/nope": 404, "/poison/orders.mail?id=nope": 404, "/nope": 404, "/traces?min=soon": 400,
	} {
		assert.Equal(t, status, s.send(t, http.MethodGet, path, nil).status, path)
	}
}

func TestLinksLeadToAQueueWithANameOfItsOwn(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{}, framework.UseQueue(framework.Queue{Name: "letters"}))
	s.place("A-1", step{Name: "paid", Fail: "no such mailbox"})
	assert.NotContains(t, s.see("/", "letters: 1 poisoned").text(), "seen in traces")
	found := s.see("/traces?subscription=letters&status=failed", "1 trace.")
	waterfall := s.see(found.find(t, `href="(/traces/\w+)`), "letters order.stepped poisoned")
	s.see(waterfall.find(t, `href="([^"]*)">Mend this message`), "no such mailbox")
}

func TestAnOrderCanBeFollowedThroughEverySubscription(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	s.place("A-1", step{Name: "placed"}, step{Name: "paid", Fail: "no such mailbox"}, step{Name: "shipped"})
	s.place("A-2", step{Name: "placed", Fail: "later"})
	s.place("A-3", step{Name: "placed"})

	s.see("/", "orders.mail: 1 poisoned")
	events := s.see("/events?stream=+A-1+", "v3 A-1 mail held sales handled", "v2 A-1 mail poisoned sales handled", "v1 A-1 mail handled sales handled")
	assert.NotContains(t, events.text(), "A-2")
	s.see("/events", "v1 A-2 mail retrying")
	s.see(events.find(t, `href="(/traces/\w+)"`), "append orders", "orders.mail order.stepped poisoned", "no such mailbox", "waited")

	for query, want := range map[string]string{
		"q=A-1": "1 trace.", "q=stepped": "3 traces.", "type=order.stepped&status=ok": "1 trace.", "subscription=orders.mail&status=failed": "2 traces.",
		"q=" + events.find(t, `<dt>id</dt><dd>([^<]*)`): "1 trace.", "min=1h": "No trace matches", "q=A-": "No trace matches",
	} {
		s.see("/traces?"+query, want)
	}
}

func TestEventsOfOnePublishAreShownAsHeld(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	require.NoError(t, s.publish(step{Fail: "no"}, step{}))
	s.see("/events", "plain mail held", "plain mail poisoned")
}

func TestAnIDWithSpacesAroundItIsFound(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	s.place(" A-1 ", step{})
	s.place("A-2", step{})
	s.see(s.see("/events?stream=+A-1+", "v1 A-1").find(t, `href="([^"]+)">Its traces`), "1 trace.")
	s.see("/traces?q=A-2+", "1 trace.")
}

func TestRepliesThatDifferInWordsAreDifferentCauses(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	for i, cause := range []string{`550 "5.1.1 no such user"`, `550 "5.7.1 relaying denied"`, `no article "tea"`, `no article "mug"`} {
		s.place(fmt.Sprint("A-", i), step{Fail: cause})
	}
	s.see("/poison", `1 550 "5.1.1 no such user" Redrive`, `1 550 "5.7.1 relaying denied" Redrive`, "2 no article …")
}

func TestSecretsInErrorsAreMasked(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	causes := []string{
		"PGPASSWORD=hunter", "db_password = hunter", "password: hunter", `{"password":"a hunter"}`, `{\"api_key\":\"hunter\"}`, "?token=hunter&x",
		"Authorization: Bearer hunter", "smtp://shop:a/hunter@mail", strings.Repeat("x", 275) + " amqp://shop:hunter-and-more-and-more@broker",
	}
	for i, cause := range causes {
		s.place(fmt.Sprint("A-", i), step{Fail: cause})
	}
	s.see("/", fmt.Sprint(len(causes), " poisoned"))
	for _, path := range []string{"/poison", "/subscriptions/orders.mail"} {
		assert.NotContains(t, s.see(path, "A-0", "A-8").html, "hunter")
	}
}

func TestALongStreamIsPaged(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	var steps []framework.Event
	for range 30 {
		steps = append(steps, step{})
	}
	s.place("A-1", steps...)
	older := s.see(s.see("/events?stream=A-1", "v30 ", "v6 ").find(t, `href="([^"]*)">Older events`), "v5 ", "v1 ")
	assert.NotContains(t, older.text(), "v6 ")
	assert.NotContains(t, older.text(), "Older events")
}

func TestPoisonIsGroupedByCauseAndMendedInBulk(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	for i := range 12 {
		s.place(fmt.Sprint("A-", i), step{Name: "mail", Fail: fmt.Sprintf("RCPT TO c%d@example.com: 550 try %d", i, i)})
	}
	s.place("B", step{Name: "odd", Fail: "no template"}, step{Name: "behind"})
	page := s.see("/poison", "12 RCPT TO …: 550 try …", "1 no template", "The first 10 of 12 messages")
	all := url.Values{"cause": {page.find(t, `name="cause" value="(\w+)"`)}, "seen": {page.find(t, `name="seen" value="([^"]+)"`)}, "action": {"discard-all"}}

	s.place("late", step{Name: "late", Fail: "RCPT TO late@example.com: 550 try 1"})
	s.see("/poison", "13 RCPT TO")
	assert.Equal(t, http.StatusBadRequest, s.post("/poison/orders.mail", url.Values{"action": {"discard"}}).status)
	page = s.act("/poison/orders.mail", all)
	assert.Contains(t, page.text(), "Discarded 12 messages.")

	s.mend()
	var ids []string
	for _, match := range regexp.MustCompile(`name="id" value="([^"]+)"`).FindAllStringSubmatch(page.html, -1) {
		ids = append(ids, match[1])
	}
	assert.Contains(t, s.act("/poison/orders.mail", url.Values{"action": {"redrive"}, "id": ids}).text(), "Redrove 2 messages.")
	s.awaitHandled("odd", "behind", "late")

	redriven := s.see("/traces?q=late&status=ok", "redrive").find(t, `href="(/traces/\w+)"`)
	s.see(s.see(redriven).find(t, `href="(/traces/\w+)">Open the trace that sent it`), "poisoned", "Carried on in")
}

func TestAnEditIsCheckedAndThenRedriven(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	s.place("A-1", step{Name: "typo", Fail: "no"}, step{Name: "behind"})
	message := s.see(s.see("/poison", "A-1").find(t, `href="(/poison/orders.mail\?id=[^"]+)"`), `"name": "typo"`, `"name": "behind"`)
	form := url.Values{"id": {message.find(t, `name="id" value="([^"]+)"`)}, "body": {`{"name": "half`}}

	refused := s.post("/poison/orders.mail/correct", form)
	assert.Equal(t, http.StatusBadRequest, refused.status)
	assert.Contains(t, refused.text(), `not JSON: unexpected end of JSON input {"name": "half`)
	form.Set("body", "{\r\n\"name\": \"corrected\"}")
	s.act("/poison/orders.mail/correct", form)
	s.awaitHandled("corrected", "behind")
	assert.Contains(t, s.send(t, http.MethodGet, "/poison/orders.mail?id="+form.Get("id"), nil).text(), "may have been redriven or discarded")
}

func TestSubscriptionsAreControlledAndEachActionIsLogged(t *testing.T) {
	t.Parallel()
	s := open(t, dashboard.Config{})
	do := func(queue, action string) reply {
		return s.act("/subscriptions/"+queue, url.Values{"action": {action}})
	}
	assert.Contains(t, do("orders.mail", "pause").text(), "orders.mail paused")
	s.place("A-1", step{Name: "first", Fail: "later"}, step{Name: "second"})
	s.see("/subscriptions/orders.mail", "Backlog 2")
	do("orders.mail", "resume")
	do("orders.sales", "rebuild")

	key := url.Values{"key": {"A-1"}, "id": {"another"}, "action": {"discard"}}
	id := s.see("/subscriptions/orders.mail", "A-1 order.stepped not now 1 1").find(t, `name="id" value="([^"]+)"`)
	assert.Contains(t, s.post("/subscriptions/orders.mail/key", key).text(), "no longer holds its key")
	key.Set("id", id)
	s.act("/subscriptions/orders.mail/key", key)
	s.awaitHandled("second")
	eventually(t, func(c *assert.CollectT) {
		log, err := os.ReadFile(s.logFile)
		require.NoError(c, err)
		assert.Contains(c, string(log), `msg="dashboard action" path=/subscriptions/orders.mail action=pause from=127.0.0.1:`)
		assert.Contains(c, string(log), "ids=["+id+"] key=A-1")
		assert.Contains(c, string(log), "projection reset")
	})
}

func TestUsersTextStaysTextAndPasswordsStayHidden(t *testing.T) {
	t.Parallel()
	const markup = `</textarea></title><i x="'>`
	s := open(t, dashboard.Config{})
	ctx := framework.WithHeader(framework.WithHeader(t.Context(), markup, markup), "Authorization", "hunter2")
	require.NoError(t, s.repo.Create(ctx, markup, step{Name: markup}))
	require.NoError(t, s.repo.Append(ctx, markup, 1, step{Fail: markup + " dial amqp://shop:hunter2@broker"}))
	poison := s.see("/poison", markup)
	trace := poison.find(t, `href="(/traces/\w+)"`)
	message := poison.find(t, `href="(/poison/orders.mail\?id=[^"]+)"`)
	stream := poison.find(t, `href="(/events\?stream=[^"]+)"`)
	for _, path := range []string{"/poison", trace, message, stream, "/events", "/traces", "/traces?q=" + url.QueryEscape(markup), "/subscriptions/orders.mail"} {
		page := s.see(path, markup)
		assert.NotContains(t, page.html, "<i x", path)
		// This event's payload has the password too, and a payload is shown as it is.
		outsidePayloads := regexp.MustCompile(`(?s)<pre>.*?</pre>|<textarea.*?</textarea>`).ReplaceAllString(page.html, "")
		assert.NotContains(t, outsidePayloads, "hunter2", path)
	}
}
