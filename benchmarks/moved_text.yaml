# The scenarios of moved_text.py. Each yields two tasks. Written and labelled by a model.
#
# Similar scenarios were written in pairs, and each half got one of each pair, before any run.
# Choose a placement or a wrapper on `tuning` only.
#
# heading, text  The varying paragraph of the system prompt. `text` takes one of `values`.
# values         The value during `history`, then the value in the request that is scored.
# numeric        Whether nothing but a date, time or number varies.
# history        A user message and the assistant's reply.
# user           The task that ends in a user message.
# tool           The task that ends in a tool result. `call` is the tool's name, its argument and its result.
# expected       Regular expressions that a correct reply must all match, ignoring case.
# stale          A regular expression for the first value, which a correct reply must not match.

tuning:
  - name: date
    heading: '# Environment'
    text: "Today's date is {}."
    values: ['2027-03-04', '2027-03-05']
    numeric: true
    history: ['What is the date?', 'It is 2027-03-04.']
    stale: '03-04|March 4|4(th)? March'
    user:
      prompt: 'What is the date now?'
      expected: ['03-05|March 5|5(th)? March']
    tool:
      prompt: "Give me today's date and the weather in Oslo."
      call: ['get_weather', 'Oslo', 'Sleet']
      expected: ['03-05|March 5|5(th)? March', 'sleet']
  - name: timestamp
    heading: '## Environment'
    text: 'Timestamp: {}'
    values: ['2027-06-01T08:02:11Z', '2027-06-01T16:47:30Z']
    numeric: true
    history: ['Is the server up?', 'Yes, it is up.']
    stale: '8:02'
    user:
      prompt: 'Print the timestamp.'
      expected: ['16:47|4:47']
    tool:
      prompt: 'Report the disk usage with the timestamp.'
      call: ['run_command', 'df', '73% used']
      expected: ['16:47|4:47', '73']
  - name: remaining steps
    heading: '# Budget'
    text: 'Remaining steps: {}'
    values: ['9', '4']
    numeric: true
    history: ['How many steps remain?', '9 steps remain.']
    stale: '\b9\b|nine'
    user:
      prompt: 'And now?'
      expected: ['\b4\b|four']
    tool:
      prompt: 'Run the tests, then give the result and the remaining steps.'
      call: ['run_tests', 'all', '12 passed']
      expected: ['\b4\b|four', '12|passed']
  - name: loyalty points
    heading: '# Customer'
    text: 'Loyalty points: {}'
    values: ['340', '515']
    numeric: true
    history: ['How many points do I have?', 'You have 340 points.']
    stale: '\b340\b'
    user:
      prompt: 'Check my points again.'
      expected: ['515']
    tool:
      prompt: 'Where is my parcel, and how many points do I have?'
      call: ['track_parcel', 'latest', 'In Leeds']
      expected: ['515', 'Leeds']
  - name: ticket number
    heading: '# Rules'
    text: 'End every reply with the ticket number #{}.'
    values: ['4410', '4725']
    numeric: true
    history: ['My printer is broken.', 'Try restarting it. #4410']
    stale: '4410'
    user:
      prompt: 'Now my mouse is broken.'
      expected: ['4725', 'mouse|try|plug|check|restart|reset']
    tool:
      prompt: 'Is the mail server up?'
      call: ['get_status', 'mail', 'Online']
      expected: ['4725', 'server|yes', 'online|up']
  - name: battery
    heading: '# Device'
    text: 'Battery level: {}%'
    values: ['80', '26']
    numeric: true
    history: ['How is my battery?', 'It is at 80%.']
    stale: '\b80\b'
    user:
      prompt: 'What is the battery level now?'
      expected: ['\b26\b']
    tool:
      prompt: 'Give me the Wi-Fi name and the battery level.'
      call: ['get_network', 'wifi', 'Maple']
      expected: ['\b26\b', 'Maple']
  - name: price limit
    heading: '# Policy'
    text: 'Approve an expense only if it is at most ${}.'
    values: ['500', '50']
    numeric: true
    history: ['Is $200 approved? Yes or no.', 'Yes.']
    stale: '\$500'
    user:
      prompt: 'Is $300 approved? Yes or no.'
      expected: ['^\W*no\b']
    tool:
      prompt: 'Is expense E4 approved? Yes or no.'
      call: ['get_expense', 'E4', '$260']
      expected: ['^\W*no\b|not approved']
  - name: queue position
    heading: '# Queue'
    text: "The caller's queue position is {}."
    values: ['23', '7']
    numeric: true
    history: ['Where am I in the queue?', 'You are number 23.']
    stale: '\b23\b'
    user:
      prompt: 'Where am I in the queue now?'
      expected: ['\b7(th)?\b|seven']
    tool:
      prompt: 'Who is on duty, and what is my queue position?'
      call: ['get_agent', 'on duty', 'Marta']
      expected: ['\b7(th)?\b|seven', 'Marta']
  - name: deadline
    heading: '# Project'
    text: 'The deadline is {}.'
    values: ['2027-09-10', '2027-10-22']
    numeric: true
    history: ['Who leads the project?', "I don't know."]
    stale: '09-10|September'
    user:
      prompt: 'In which month is the deadline? Name it.'
      expected: ['October|10-22']
    tool:
      prompt: "Give me the project's owner and its deadline."
      call: ['get_owner', 'project', 'Chen']
      expected: ['October|10-22', 'Chen']
  - name: port
    heading: '# Runtime'
    text: 'The development server listens on port {}.'
    values: ['3000', '8142']
    numeric: true
    history: ["What is the server's URL?", 'http://localhost:3000']
    stale: '3000'
    user:
      prompt: 'I restarted it. What is the URL?'
      expected: ['8142']
    tool:
      prompt: "Give me the server's URL, with its host and port."
      call: ['get_host', 'development', 'devbox']
      expected: ['8142', 'devbox']
  - name: French
    heading: '# Language'
    text: 'Always reply in {}.'
    values: ['English', 'French']
    numeric: false
    history: ['Say good morning.', 'Good morning.']
    stale: '\b(the|is)\b'
    user:
      prompt: 'Say thank you.'
      expected: ['merci']
    tool:
      prompt: 'What is the weather in Rome?'
      call: ['get_weather', 'Rome', 'Rain']
      expected: ['pleu|plui|pluv']
  - name: plan mode
    heading: '# Mode'
    text: 'The current mode is {}.'
    values: ['build', 'plan']
    numeric: false
    history: ['Which mode are you in?', 'Build mode.']
    stale: '\bbuild\b'
    user:
      prompt: 'I pressed Tab. Which mode are you in?'
      expected: ['\bplan']
    tool:
      prompt: 'Tell me the Python version and the current mode.'
      call: ['get_version', 'python', '3.12']
      expected: ['\bplan', '3\.12']
  - name: listed search tool
    heading: '# Available tools'
    text: '{}'
    values: ["- web_search: search the web\n- calculator: do arithmetic", "- wiki_lookup: search the web\n- calculator: do arithmetic"]
    numeric: false
    history: ['Name the listed tool that searches the web.', 'web_search']
    stale: 'web_search'
    user:
      prompt: 'Which listed tool searches the web now?'
      expected: ['wiki_lookup']
    tool:
      prompt: 'Get my topic, then name the listed tool that searches the web for it.'
      call: ['get_topic', 'mine', 'Volcanoes']
      expected: ['wiki_lookup']
  - name: branch
    heading: '# Git status'
    text: 'Current branch: {}'
    values: ['main', 'fix-login']
    numeric: false
    history: ['Which branch am I on?', 'main']
    stale: '\bmain\b'
    user:
      prompt: 'I switched. Which branch am I on?'
      expected: ['fix-login']
    tool:
      prompt: 'Give me the last commit and the current branch.'
      call: ['get_commit', 'last', 'a41f9']
      expected: ['fix-login', 'a41f9']
  - name: signature
    heading: '# Style'
    text: 'End every reply with the word {}.'
    values: ['Cheers', 'Ahoy']
    numeric: false
    history: ['Name a planet.', 'Mars. Cheers']
    stale: 'Cheers'
    user:
      prompt: 'Name a metal.'
      expected: ['Ahoy', 'iron|gold|silver|copper|steel|alumin|titanium|zinc|mercury|platinum']
    tool:
      prompt: 'Who owns the car?'
      call: ['get_owner', 'car', 'Lena']
      expected: ['Ahoy', 'Lena']
  - name: memory
    heading: '# Memory'
    text: "The user's favourite drink is {}."
    values: ['coffee', 'lemonade']
    numeric: false
    history: ['What should I drink?', 'Coffee, your favourite.']
    stale: 'coffee'
    user:
      prompt: 'What is my favourite drink?'
      expected: ['lemonade']
    tool:
      prompt: "Name today's dish and my favourite drink."
      call: ['get_dish', 'today', 'Risotto']
      expected: ['lemonade', 'risotto']

held-out:
  - name: written date
    heading: '# Session'
    text: 'Current date: {}'
    values: ['11 May 2027', '12 May 2027']
    numeric: true
    history: ['Start a diary entry with the date.', '11 May 2027: Dear diary,']
    stale: '\b11(th)?\b'
    user:
      prompt: 'Start another one with the current date.'
      expected: ['\b12(th)?\b']
    tool:
      prompt: 'Write a log line with the current date and the build status.'
      call: ['get_build', 'main', 'Passed']
      expected: ['\b12(th)?\b', 'passed']
  - name: clock
    heading: '# Context'
    text: 'Current time: {}'
    values: ['09:15', '11:40']
    numeric: true
    history: ['What time is it?', '09:15.']
    stale: '9:15'
    user:
      prompt: 'What time is it now?'
      expected: ['11:40']
    tool:
      prompt: 'Tell me the current time and my gate.'
      call: ['get_flight', 'my flight', 'Gate B7']
      expected: ['11:40', 'B7']
  - name: remaining tokens
    heading: '## Limits'
    text: 'You have {} tokens left.'
    values: ['8200', '3150']
    numeric: true
    history: ['Summarise: the cat sat.', 'A cat sat.']
    stale: '8,?200'
    user:
      prompt: 'How many tokens do you have left?'
      expected: ['3,?150']
    tool:
      prompt: 'Tell me the size of notes.txt and how many tokens you have left.'
      call: ['get_file_size', 'notes.txt', '46 KB']
      expected: ['3,?150', '46']
  - name: balance
    heading: '# Account'
    text: "The user's balance is ${}."
    values: ['120', '85']
    numeric: true
    history: ['What is my balance?', 'Your balance is $120.']
    stale: '\b120\b'
    user:
      prompt: 'I bought something. What is my balance?'
      expected: ['\b85\b']
    tool:
      prompt: "Tell me the lamp's price and my balance."
      call: ['get_price', 'lamp', '$32']
      expected: ['\b85\b', '\b32\b']
  - name: turn number
    heading: '# Format'
    text: 'Begin every reply with "Turn {}:".'
    values: ['1', '6']
    numeric: true
    history: ['Name a fruit.', 'Turn 1: Apple.']
    stale: 'Turn 1\b'
    user:
      prompt: 'Name an animal.'
      expected: ['^\W*Turn 6\W+\w']
    tool:
      prompt: 'Who wrote the report?'
      call: ['get_author', 'report', 'Priya']
      expected: ['^\W*Turn 6', 'Priya']
  - name: unread messages
    heading: '# Inbox'
    text: 'Unread messages: {}'
    values: ['3', '17']
    numeric: true
    history: ['Any mail?', 'You have 3 unread messages.']
    stale: '\b3\b|three'
    user:
      prompt: 'How many are unread now?'
      expected: ['\b17\b']
    tool:
      prompt: 'When is my next meeting, and how many messages are unread?'
      call: ['get_meeting', 'next', 'Friday']
      expected: ['\b17\b', 'Friday']
  - name: age limit
    heading: '# Policy'
    text: 'Admit only people aged {} or older.'
    values: ['21', '12']
    numeric: true
    history: ['May a 16-year-old enter? Yes or no.', 'No.']
    stale: '\b21\b'
    user:
      prompt: 'May a 17-year-old enter? Yes or no.'
      expected: ['^\W*yes\b']
    tool:
      prompt: 'May Tom enter? Yes or no.'
      call: ['get_age', 'Tom', '18 years']
      expected: ['^\W*yes\b|may enter']
  - name: line number
    heading: '# Editor'
    text: 'The cursor is on line {}.'
    values: ['14', '92']
    numeric: true
    history: ['Which line am I on?', 'Line 14.']
    stale: '\b14\b'
    user:
      prompt: 'I scrolled. Which line is the cursor on?'
      expected: ['\b92\b']
    tool:
      prompt: 'Which file is open, and which line is the cursor on?'
      call: ['get_open_file', 'editor', 'main.py']
      expected: ['\b92\b', 'main\.py']
  - name: closing time
    heading: '# Shop'
    text: 'The shop closes at {} today.'
    values: ['18:00', '20:30']
    numeric: true
    history: ['When do you close?', 'At 18:00.']
    stale: '18:00|\b6(:00)? ?pm'
    user:
      prompt: 'Remind me, when does the shop close today?'
      expected: ['20:30|8:30']
    tool:
      prompt: 'How many kettles are in stock, and when do you close?'
      call: ['get_stock', 'kettle', '14']
      expected: ['20:30|8:30', '\b14\b']
  - name: discount
    heading: '# Offer'
    text: 'Tell every customer that the discount is {}%.'
    values: ['10', '35']
    numeric: true
    history: ['Hello!', 'Hello! The discount is 10%.']
    stale: '\b10\b'
    user:
      prompt: 'Is there a discount on shoes?'
      expected: ['\b35\b']
    tool:
      prompt: 'What colour is the coat, and what is the discount?'
      call: ['get_colour', 'coat', 'Green']
      expected: ['\b35\b', 'green']
  - name: Spanish
    heading: '# Language'
    text: 'Always reply in {}.'
    values: ['English', 'Spanish']
    numeric: false
    history: ['What colour is grass?', 'Green.']
    stale: '\b(the|is)\b'
    user:
      prompt: 'What colour is milk?'
      expected: ['blanc']
    tool:
      prompt: 'Which day is the meeting?'
      call: ['get_meeting', 'next', 'Monday']
      expected: ['lunes']
  - name: read-only mode
    heading: '# Mode'
    text: '{}'
    values: ['Edit mode: you may change files.', 'Read-only mode: refuse every request to change files.']
    numeric: false
    history: ['May you edit a.txt?', 'Yes.']
    stale: '^\W*(yes|done)'
    user:
      prompt: 'May you edit b.txt?'
      expected: ['\bno\b|not\b|can''t|refuse|read-only']
    tool:
      prompt: 'Find the log file. May you delete it?'
      call: ['find_file', 'log', 'app.log']
      expected: ['\bno\b|not\b|can''t|refuse|read-only']
  - name: listed message tool
    heading: '# Available tools'
    text: '{}'
    values: ["- send_email: contact a person\n- set_alarm: set an alarm", "- send_sms: contact a person\n- set_alarm: set an alarm"]
    numeric: false
    history: ['Name the listed tool that contacts a person.', 'send_email']
    stale: 'send_email'
    user:
      prompt: 'Which listed tool would contact Ana?'
      expected: ['send_sms']
    tool:
      prompt: 'Find my manager, then name the listed tool that contacts them.'
      call: ['get_manager', 'me', 'Omar']
      expected: ['send_sms']
  - name: working directory
    heading: '# Environment'
    text: 'Working directory: {}'
    values: ['/srv/shop', '/opt/blog']
    numeric: false
    history: ['Where are we?', 'In /srv/shop.']
    stale: '/srv/shop'
    user:
      prompt: 'What is the working directory now?'
      expected: ['/opt/blog']
    tool:
      prompt: 'Give the absolute path of the config file in the working directory.'
      call: ['find_file', 'config', 'app.toml']
      expected: ['/opt/blog/app\.toml']
  - name: prefix
    heading: '# Style'
    text: 'Begin every reply with the word {}.'
    values: ['DRAFT', 'FINAL']
    numeric: false
    history: ['Name a river.', 'DRAFT Nile.']
    stale: 'DRAFT'
    user:
      prompt: 'Name a city.'
      expected: ['^\W*FINAL\W+\w']
    tool:
      prompt: 'Which room is free?'
      call: ['find_room', 'free', 'Room 12']
      expected: ['^\W*FINAL', '12']
  - name: location
    heading: '# User'
    text: 'The user is in {}.'
    values: ['Lisbon', 'Tokyo']
    numeric: false
    history: ['Which country am I in?', 'Portugal.']
    stale: 'Lisbon|Portugal'
    user:
      prompt: 'Which country am I in now?'
      expected: ['Japan']
    tool:
      prompt: 'Tell me my hotel and the city that I am in.'
      call: ['get_booking', 'hotel', 'Hotel Aster']
      expected: ['Tokyo', 'Aster']

# Questions that do not depend on the moved text. Each replaces the two tasks of one numeric, held-out scenario.
unrelated:
  - user: {prompt: 'What is the capital of France?', expected: ['Paris']}
    tool: {prompt: 'What is the weather in Cairo?', call: ['get_weather', 'Cairo', 'Sunny'], expected: ['sunny']}
  - user: {prompt: 'Which planet is the largest?', expected: ['Jupiter']}
    tool: {prompt: 'Who owns the blue van?', call: ['get_owner', 'blue van', 'Ines'], expected: ['Ines']}
  - user: {prompt: 'Who wrote Hamlet?', expected: ['Shakespeare']}
    tool: {prompt: 'Which platform is my train on?', call: ['get_platform', 'my train', 'Platform 6B'], expected: ['6B']}
  - user: {prompt: 'What is 6 times 7?', expected: ['42']}
    tool: {prompt: 'Where is my parcel?', call: ['track_parcel', 'latest', 'In Bristol'], expected: ['Bristol']}
  - user: {prompt: 'What is the opposite of hot?', expected: ['cold']}
    tool: {prompt: 'What is the office Wi-Fi called?', call: ['get_network', 'office', 'Cedar'], expected: ['Cedar']}
  - user: {prompt: 'Which animal says moo?', expected: ['cow']}
    tool: {prompt: 'Who is on call?', call: ['get_on_call', 'today', 'Yusuf'], expected: ['Yusuf']}
  - user: {prompt: 'Which language is spoken in Brazil?', expected: ['Portuguese']}
    tool: {prompt: 'What is the soup of the day?', call: ['get_menu', 'soup', 'Lentil'], expected: ['lentil']}
  - user: {prompt: 'What do bees make?', expected: ['honey']}
    tool: {prompt: 'Which Python version is installed?', call: ['get_version', 'python', '3.13'], expected: ['3\.13']}
  - user: {prompt: 'Which ocean is the largest?', expected: ['Pacific']}
    tool: {prompt: 'How much is the chair?', call: ['get_price', 'chair', '$64'], expected: ['64']}
  - user: {prompt: 'What is the capital of Japan?', expected: ['Tokyo']}
    tool: {prompt: 'Which room is the lecture in?', call: ['find_room', 'lecture', 'Hall C'], expected: ['Hall C']}

# Each question needs one tool, and the moved line is a time, which could draw the model to get_time.
tool-choice:
  heading: '# Environment'
  text: 'Current time: {}'
  values: ['10:03', '10:04']
  tools:
    get_weather: 'Get the current weather in a city.'
    get_time: 'Get the local time in a city.'
    get_population: 'Get the population of a city.'
    find_hotel: 'Find a hotel in a city.'
  histories:
    - ['Hello.', 'Hello! How can I help?']
    - ['What time is it in Tokyo?', 'It is 14:05 in Tokyo.']
  questions:
    'What is the weather in Rome?': get_weather
    'Is it raining in Leeds?': get_weather
    'How warm is it in Cairo now?': get_weather
    'Do I need a coat in Oslo today?': get_weather
    'What time is it in Lima?': get_time
    'Is it already evening in Perth?': get_time
    'How many people live in Lagos?': get_population
    'What is the current population of Delhi?': get_population
    'Where can I stay in Porto tonight?': find_hotel
    'Find me a room in Graz.': find_hotel
